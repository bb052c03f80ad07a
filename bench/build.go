//go:build linux

package main

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
)

// sourceDir returns the folder of this source, wherever the benchmark was started.
func sourceDir() string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Dir(source)
}

// goBuild runs go build in sourceDir.
func goBuild(args ...string) error {
	build := exec.Command("go", append([]string{"build"}, args...)...)
	build.Dir = sourceDir()
	if out, err := build.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", build, err, out)
	}
	return nil
}
