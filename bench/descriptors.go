//go:build linux

package main

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"

	"github.com/diagpipe/diagpipe/internal/provider/godescriptors"
)

var (
	_ = register("descriptors/1000", func() error { return listDescriptors(1000) })
	_ = register("descriptors/10000", func() error { return listDescriptors(10_000) })
)

// listDescriptors measures a look at n descriptors: four in five are TCP connections, and the rest files.
func listDescriptors(n int) error {
	dir, err := os.MkdirTemp("", "descriptors")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	var open []any
	for len(open) < n*4/5 {
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			return err
		}
		server, err := listener.Accept()
		if _, failed := client.Write([]byte("unread")); err != nil || failed != nil {
			return errors.Join(err, failed)
		}
		open = append(open, client, server)
	}
	for len(open) < n {
		f, err := os.Create(filepath.Join(dir, fmt.Sprintf("part-%d.tmp", len(open))))
		if err != nil {
			return err
		}
		open = append(open, f)
	}

	var table *godescriptors.Table
	look := func() float64 {
		began := processCPU()
		found, _, failed := table.Look()
		if failed != nil || found.Open < int64(n) {
			err = errors.Join(failed, fmt.Errorf("a look found %d descriptors", found.Open))
		}
		return (processCPU() - began).Seconds() * 1e3 / float64(n) * 1000
	}
	times := interleave(20, func() float64 {
		table = godescriptors.NewTable(nil)
		return look()
	}, func() float64 {
		if table == nil {
			table = godescriptors.NewTable(nil)
			look()
		}
		return look()
	})
	report("CPU for a thousand, at the first look", times[0].mean(), "ms", atMost(15))
	report("CPU for a thousand, at later looks", times[1].mean(), "ms", atMost(15))
	runtime.KeepAlive(open)
	runtime.KeepAlive(listener)
	return err
}
