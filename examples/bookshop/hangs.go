package main

import (
	"context"
	"io"
	"net"
	"sync"
	"time"

	"example.com/bookshop/incident"
	"example.com/bookshop/store"
)

var vouchers voucherBook

type voucherBook struct {
	mu       sync.Mutex
	redeemed int
}

// redeem has a path that returns with the lock held.
func (b *voucherBook) redeem(context.Context, int) (int, error) {
	b.mu.Lock()
	if incident.Deadlock.Strikes() {
		incident.Deadlock.Afterwards(b.mu.Unlock)
		return 0, store.ErrRefused
	}
	b.redeemed++
	n := b.redeemed
	b.mu.Unlock()
	return n, nil
}

var labels labelPrinter

// labelPrinter sends labels to a printer on the network, one at a time and with no deadline.
type labelPrinter struct {
	mu   sync.Mutex
	conn net.Conn // nil until the first label
}

var label = make([]byte, 256<<10)

func (p *labelPrinter) print(context.Context, int) (_ int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn == nil {
		if p.conn, err = connectPrinter(); err != nil {
			return 0, err
		}
	}
	return p.conn.Write(label)
}

// connectPrinter starts a stand-in for the printer, and connects to it.
func connectPrinter() (net.Conn, error) {
	port, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		return nil, err
	}
	go runPrinter(port)
	conn, err := net.DialTCP("tcp", nil, port.Addr().(*net.TCPAddr))
	if err != nil {
		_ = port.Close()
		return nil, err
	}
	return conn, conn.SetWriteBuffer(64 << 10) // so that one label fills it
}

func runPrinter(port *net.TCPListener) {
	conn, err := port.AcceptTCP()
	_ = port.Close()
	if err != nil {
		return
	}
	defer conn.Close()
	for err = conn.SetReadBuffer(64 << 10); err == nil; {
		if incident.StalledPeer.Strikes() {
			time.Sleep(100 * time.Millisecond) // it is out of paper
		} else {
			_, err = io.CopyN(io.Discard, conn, 32<<10)
		}
	}
}
