# usage: USER[:GROUP] COMMAND...
# Kubernetes cannot choose the user of an exec, so this looks one up as Docker does, and becomes it.
user=${1%%:*} group= uid= gid=0 home=/ name= groups= root_home=
[[ $1 == *:* ]] && group=${1#*:}
shift
fail() { echo "unable to find user $user${group:+:$group}: $1" >&2; exit 126; }

[[ $user == *[!0-9]* ]] || uid=$user
while IFS=: read -r entry _ id primary _ folder _ || [[ $entry ]]; do
    [[ $id == 0 && -z $root_home ]] && root_home=$folder
    [[ -z $name && ($entry == "$user" || $id == "$user") ]] && name=$entry uid=$id gid=$primary home=$folder
done 2>/dev/null </etc/passwd
[[ $uid ]] || fail "no such entry in /etc/passwd"

[[ $group ]] && { [[ $group == *[!0-9]* ]] && gid= || gid=$group; }
while IFS=: read -r entry _ id members || [[ $entry ]]; do
    [[ -z $gid && $entry == "$group" ]] && gid=$id
    [[ -z $group && $name && ,$members, == *,"$name",* ]] && groups+=,$id
done 2>/dev/null </etc/group
[[ $gid ]] || fail "no such entry in /etc/group"

[[ $HOME == "${root_home:-/}" ]] && export HOME=$home
setpriv=$(PATH=/usr/bin:/bin:$PATH type -P setpriv) || fail "on Kubernetes the image needs setpriv, from util-linux"
exec "$setpriv" --reuid="$uid" --regid="$gid" --groups="$gid$groups" -- "$@"
