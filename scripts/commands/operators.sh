# shellcheck shell=bash
# Rewrites the table at the end of docs/operators.md from the importer's converters
build mir
manual=$(sed '/^| Domain /,$d' docs/operators.md)
table=$("$BUILD/bin/mir" ops)
printf '%s\n\n%s\n' "$manual" "$table" >docs/operators.md
