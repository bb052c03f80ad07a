// Package cgroup reads the Linux control groups over the process, of either version.
// Where there are none, as on other systems, it finds no limit.
package cgroup

import (
	"io/fs"
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"
)

// Unknown stands for a figure that the system does not give.
const Unknown = -1

// Dir is the directory of one group.
type Dir struct {
	root fs.FS
	Path string
}

// Dirs yields the process's own group for a controller, and then those above it. A container
// often sees only its own part of the tree, mounted as the top, so some may not exist.
// root is the root of the file system.
func Dirs(root fs.FS, controller string) iter.Seq[Dir] {
	var mount, group string
	for line := range strings.Lines(Dir{root, "proc/self"}.Text("cgroup")) {
		f := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(f) == 3 && slices.Contains(strings.Split(f[1], ","), controller) {
			mount, group = "sys/fs/cgroup/"+controller, path.Join("/", f[2])
			break
		}
		if len(f) == 3 && f[1] == "" {
			mount, group = "sys/fs/cgroup", path.Join("/", f[2])
		}
	}
	return func(yield func(Dir) bool) {
		for at := group; mount != "" && yield(Dir{root, path.Join(mount, at)}) && at != "/"; {
			at = path.Dir(at)
		}
	}
}

// Text returns what the first of the files that can be read holds, or "".
func (d Dir) Text(names ...string) string {
	for _, name := range names {
		if text, _ := fs.ReadFile(d.root, d.Path+"/"+name); len(text) > 0 {
			return strings.TrimSpace(string(text))
		}
	}
	return ""
}

// Number returns the number in the first of the files that can be read, or Unknown.
func (d Dir) Number(names ...string) int64 { return Number(d.Text(names...)) }

// Number returns the number that text is, or Unknown.
func Number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 {
		return Unknown
	}
	return n
}

// Value returns the number that follows the first of the keys to begin a line of text, or Unknown.
func Value(text string, keys ...string) int64 {
	for _, key := range keys {
		for line := range strings.Lines(text) {
			if !strings.HasPrefix(line, key) {
				continue
			}
			if f := strings.Fields(line); len(f) >= 2 && f[0] == key {
				return Number(f[1])
			}
		}
	}
	return Unknown
}

// Tighten lowers a limit to another, if that is one and is lower. 0 is no limit.
func Tighten[T int64 | float64](limit *T, other T) bool {
	if other <= 0 || *limit != 0 && other >= *limit {
		return false
	}
	*limit = other
	return true
}
