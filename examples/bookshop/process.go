package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"

	"example.com/bookshop/incident"
	"example.com/bookshop/warehouse"
)

// runWarehouse is the second process. It prints its two addresses, and serves
// until its standard input is closed, which also happens if the shop dies.
func runWarehouse(ctx context.Context, libs libraries) error {
	httpListener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer httpListener.Close()
	grpcListener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	rpc, mux := libs.newGRPCServer(), http.NewServeMux()
	defer rpc.Stop()
	new(warehouse.Server).Register(rpc, mux)
	incident.Register(mux, func(*http.Request) error { return nil })
	fmt.Printf("http://%s %s\n", httpListener.Addr(), grpcListener.Addr())

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_ = rpc.Serve(grpcListener)
		cancel()
	}()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	return serve(ctx, httpListener, mux)
}

// warehouseProcess is the shop's handle on that process.
type warehouseProcess struct {
	url, grpcAddr string
	stop          func()
}

// startWarehouse runs this program again, with the same flags, as the warehouse.
func startWarehouse() (*warehouseProcess, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.Command(program, append([]string{"-warehouse"}, os.Args[1:]...)...)
	cmd.Env, cmd.Stderr = append(os.Environ(), tokenVariable+"="+token), os.Stderr
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &warehouseProcess{stop: func() {
		_ = stdin.Close()
		_ = cmd.Wait()
	}}
	if _, err := fmt.Fscanln(stdout, &p.url, &p.grpcAddr); err != nil {
		p.stop()
		return nil, fmt.Errorf("the warehouse did not start: %w", err)
	}
	return p, nil
}

// forward repeats a request that switches incidents, so that both processes agree.
func (p *warehouseProcess) forward(r *http.Request) error {
	repeated, err := http.NewRequestWithContext(r.Context(), r.Method, p.url+r.URL.EscapedPath(), nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(repeated)
	if err != nil {
		return err
	}
	return response.Body.Close()
}
