//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
)

// goBuild runs go build in the folder of this source, wherever the benchmark was started.
func goBuild(args ...string) error {
	_, source, _, _ := runtime.Caller(0)
	build := exec.Command("go", append([]string{"build"}, args...)...)
	build.Dir = filepath.Dir(source)
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", build, err, out)
	}
	return nil
}
