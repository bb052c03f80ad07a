package main

import (
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// loyalty has two locks. All code should take pointsMu first.
type loyalty struct {
	faults *faults

	pointsMu, creditMu sync.Mutex
	points, credit     int
}

func (l *loyalty) serveBalance(w http.ResponseWriter, _ *http.Request) {
	if l.faults.deadlock.strikes() {
		go l.expireCredit()
		time.Sleep(time.Millisecond)
	}
	reply(w, l.balance())
}

func (l *loyalty) balance() int {
	l.pointsMu.Lock()
	defer l.pointsMu.Unlock()
	l.creditMu.Lock()
	defer l.creditMu.Unlock()
	return l.points + l.credit
}

// expireCredit takes the locks in the other order.
func (l *loyalty) expireCredit() {
	l.creditMu.Lock()
	defer l.creditMu.Unlock()
	time.Sleep(100 * time.Millisecond) // it looks for credit that is due
	l.pointsMu.Lock()
	defer l.pointsMu.Unlock()
	l.points, l.credit = l.points+l.credit, 0
}

// feed sends each edition of the offers to a partner, with a lock held and no deadline.
type feed struct {
	faults *faults

	mu      sync.Mutex
	partner net.Conn // nil until the first edition
}

var edition = make([]byte, 256<<10)

func (f *feed) serveOffers(w http.ResponseWriter, _ *http.Request) {
	if err := f.publish(); err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
	}
}

func (f *feed) publish() (err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.partner == nil {
		if f.partner, err = dialPartner(f.faults.feed); err != nil {
			return err
		}
	}
	_, err = f.partner.Write(edition)
	return err
}

// dialPartner connects to a stand-in for the partner, which does not read while a fault is on.
func dialPartner(stalls *fault) (net.Conn, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	ours, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return nil, err
	}
	theirs, err := listener.Accept()
	if err != nil {
		_ = ours.Close()
		return nil, err
	}
	// Small buffers fill with the first edition. If this fails they only take longer.
	_, _ = ours.(*net.TCPConn).SetWriteBuffer(64<<10), theirs.(*net.TCPConn).SetReadBuffer(64<<10)
	go func() {
		defer theirs.Close()
		for err := error(nil); err == nil; _, err = io.CopyN(io.Discard, theirs, 32<<10) {
			for stalls.on.Load() {
				time.Sleep(100 * time.Millisecond)
			}
		}
	}()
	return ours, nil
}
