//go:build linux

package main

import (
	"fmt"
	"os"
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

// buildHost builds a program under hosts with the diagpipe of a checkout, of which ours is "..".
func buildHost(name, checkout string) (program string, remove func(), err error) {
	dir, err := os.MkdirTemp("", name)
	if err != nil {
		return "", nil, err
	}
	program, remove = filepath.Join(dir, name), func() { _ = os.RemoveAll(dir) }
	if err := goBuild("-C", checkout, "-o", program, filepath.Join(sourceDir(), "hosts", name, "main.go")); err != nil {
		remove()
		return "", nil, err
	}
	return program, remove, nil
}
