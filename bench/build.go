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

// buildHosts builds a program under hosts with our diagpipe, and then with that of -beside if there is one.
func buildHosts(name string) (programs []string, remove func(), err error) {
	checkouts := []string{".."}
	if *besideFlag != "" {
		checkouts = append(checkouts, *besideFlag)
	}
	dir, err := os.MkdirTemp("", name)
	if err != nil {
		return nil, nil, err
	}
	remove = func() { _ = os.RemoveAll(dir) }
	for i, checkout := range checkouts {
		programs = append(programs, filepath.Join(dir, fmt.Sprint(name, i)))
		if err := goBuild("-C", checkout, "-o", programs[i], filepath.Join(sourceDir(), "hosts", name, "main.go")); err != nil {
			remove()
			return nil, nil, err
		}
	}
	return programs, remove, nil
}
