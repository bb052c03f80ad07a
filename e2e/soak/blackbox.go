//go:build linux && cgo

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/diagpipe/diagpipe/diag"
)

// ringLimit is the disk that one run of a black box may take.
const ringLimit = 40e6

// withBlackBox runs a host that closes its server. It fails if the black box wrote
// nothing or too much, or left what the next start would take for a death.
func withBlackBox(host func(box diag.Option) error) error {
	dir, err := os.MkdirTemp("", "diagpipe-soak")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	done := make(chan error)
	go func() { done <- host(diag.WithBlackBox(dir)) }()
	for most := int64(0); ; {
		select {
		case <-time.After(250 * time.Millisecond):
			most = max(most, bytesIn(dir))
		case err := <-done:
			left := bytesIn(dir)
			fmt.Printf("the black box took %.1f MB at most, and left %d bytes\n", float64(most)/1e6, left)
			if most == 0 || most > ringLimit || left > 0 {
				err = errors.Join(err, errors.New("the black box's folder is not as it should be"))
			}
			return err
		}
	}
}

// bytesIn adds up the files under dir, but for those that vanish meanwhile.
func bytesIn(dir string) (total int64) {
	_ = filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			total += info.Size()
		}
		return nil
	})
	return total
}
