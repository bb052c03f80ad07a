//go:build linux || darwin

package socket

import (
	"crypto/rand"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync"
)

func folderName() string { return "diagpipe-" + strconv.Itoa(os.Geteuid()) }

func newFileName() string { return fmt.Sprintf("%d-%s.sock", os.Getpid(), rand.Text()[:8]) }

var pathPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`/diagpipe-[0-9-]+/([0-9]{1,9})-[A-Z2-7]{8}\.sock$`)
})

// pidIn returns the pid in the path of one of our sockets, or 0 for any other path.
func pidIn(path string) (pid int) {
	if m := pathPattern().FindStringSubmatch(path); m != nil {
		pid, _ = strconv.Atoi(m[1]) // nine digits fit
	}
	return pid
}
