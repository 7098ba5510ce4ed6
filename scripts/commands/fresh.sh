# shellcheck shell=bash
# Runs the README's two commands, or the given one, on the last commit in a clean Debian 12 root
install_packages fresh
as_root=()
((EUID == 0)) || as_root=(sudo --preserve-env)

root="$(mktemp -d /var/tmp/mir-fresh.XXXXXX)"
trap '"${as_root[@]}" rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# The root reaches packages as this machine does, and takes nothing else from it.
# shellcheck disable=SC2016
mirror="$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)"
"${as_root[@]}" debootstrap --variant=minbase --include=ca-certificates,git bookworm "$root" \
  ${mirror:+"$mirror"} >&2
for file in /etc/hosts /etc/pip.conf /etc/apt/apt.conf.d/*proxy* "${PIP_CERT:-}"; do
  [[ ! -f $file ]] || "${as_root[@]}" cp --parents "$file" "$root"
done
mapfile -t settings < <(env | grep -iE '^(PIP_(INDEX_URL|TRUSTED_HOST|CERT)|(https?|no)_proxy|MIR_JOBS)=')

"${as_root[@]}" git clone --quiet --no-hardlinks . "$root/root/mir"
# The mounts are in a namespace of their own, and so vanish with the command.
# shellcheck disable=SC2016
"${as_root[@]}" unshare --mount --pid --fork --mount-proc="$root/proc" \
  sh -c 'mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"' "$root" \
  env -i -C /root/mir HOME=/root PATH=/usr/sbin:/usr/bin "${settings[@]}" \
  bash -c "${*:-./dev demo && ./dev test}"
