//go:build plugins

package main

import "plugin"

// Package plugin needs cgo, and changes how the whole program is compiled and linked.
func init() {
	loadPlugin = func(path string) error {
		_, err := plugin.Open(path)
		return err
	}
}
