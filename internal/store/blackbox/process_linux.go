package blackbox

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// birthOf returns what tells a living process from any other that has had its pid in this boot, or "".
// It stays the same when the process replaces its program.
func birthOf(pid int) string {
	const (
		flagsField, startField = 6, 19 // counted from the state
		exiting                = 0x4   // PF_EXITING, which is set before a process's locks are freed
	)
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // then there are no fields
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	namespace, err := os.Readlink("/proc/self/ns/pid")
	if err != nil || len(fields) <= startField {
		return ""
	}
	if flags, err := strconv.ParseUint(fields[flagsField], 10, 64); err != nil || flags&exiting != 0 {
		return ""
	}
	return namespace + " " + fields[startField]
}
