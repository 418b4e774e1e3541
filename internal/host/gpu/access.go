package gpu

import (
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// tryDevice opens a device node as a runtime would. access(2) will not do: it judges the real user
// and not the effective one, and some sandboxes answer it differently.
func (s system) tryDevice(path string) error {
	fd, err := s.open(path, unix.O_RDWR)
	if err == nil {
		_ = unix.Close(fd)
	}
	return err
}

// permissionFix says how to get access to the device nodes that could not be opened.
func (s system) permissionFix(denied []string) string {
	const groupReadWrite = 0o060
	var names, dockerFlags []string
	for _, path := range denied {
		var stat unix.Stat_t
		if unix.Stat(string(s)+path, &stat) != nil {
			continue
		}
		if errors.Is(s.tryDevice(path), unix.EPERM) {
			return "a device cgroup forbids it, so pass it into the container (docker run --device " + path + ") or ask the scheduler for GPUs"
		}
		if stat.Gid == 0 || stat.Mode&groupReadWrite != groupReadWrite {
			return fmt.Sprintf("%s has mode %04o and group %s, so no group that you can join may use it: "+
				"have a udev rule give it GROUP=\"render\", MODE=\"0660\", and join that group", path, stat.Mode&0o777, groupName(stat.Gid))
		}
		// A container's groups have other names than the host's, or none, so Docker is given the number.
		if flag := fmt.Sprint("--group-add ", stat.Gid); !slices.Contains(dockerFlags, flag) {
			names, dockerFlags = append(names, groupName(stat.Gid)), append(dockerFlags, flag)
		}
	}
	if len(names) == 0 {
		return "join the group that owns it, and log in again"
	}
	return fmt.Sprintf("join the group %s (sudo usermod -aG %s $USER) and log in again, or give docker run %s",
		strings.Join(names, " and the group "), strings.Join(names, ","), strings.Join(dockerFlags, " "))
}

func groupName(gid uint32) string {
	number := strconv.FormatUint(uint64(gid), 10)
	if group, err := user.LookupGroupId(number); err == nil {
		return group.Name
	}
	return number
}
