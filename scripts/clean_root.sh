# shellcheck shell=bash
# A Debian 12 root that has only the base system.

as_root=()
((EUID == 0)) || as_root=(sudo --preserve-env)

# Makes one as $root, with the packages in the list $1, such as git,python3.
make_root() {
  install_packages fresh
  root="$(mktemp -d /var/tmp/mir-fresh.XXXXXX)"
  trap '"${as_root[@]}" rm -rf --one-file-system "$root" ${scratch:+"$scratch"}' EXIT
  chmod 755 "$root"

  # The root reaches packages as this machine does, and takes nothing else from it.
  local mirror file
  # shellcheck disable=SC2016
  mirror="$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)"
  "${as_root[@]}" debootstrap --variant=minbase --include="ca-certificates,$1" bookworm "$root" \
    ${mirror:+"$mirror"} >&2
  for file in /etc/hosts /etc/pip.conf /etc/apt/apt.conf.d/*proxy* "${PIP_CERT:-}"; do
    [[ ! -f $file ]] || "${as_root[@]}" cp --parents "$file" "$root"
  done
  "${as_root[@]}" git clone --quiet --no-hardlinks . "$root/root/mir"
}

# Runs the shell command $1 in the root's clone of the last commit.
run_in_root() {
  local settings
  mapfile -t settings < <(env | grep -iE '^(PIP_(INDEX_URL|TRUSTED_HOST|CERT)|(https?|no)_proxy|MIR_JOBS)=')
  # The mounts are in a namespace of their own, and so vanish with the command.
  # shellcheck disable=SC2016
  "${as_root[@]}" unshare --mount --pid --fork --mount-proc="$root/proc" \
    sh -c 'mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"' "$root" \
    env -i -C /root/mir HOME=/root PATH=/usr/sbin:/usr/bin "${settings[@]}" bash -c "$1"
}
