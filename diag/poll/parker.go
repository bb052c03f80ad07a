package poll

import (
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/rt"
)

// parker is how a loop waits. Only the loop's goroutine calls arm, serve and
// close; add and remove are called under Loop.mu; interrupt, from anywhere.
type parker interface {
	name() string
	// arm sets when the next wait ends, by rt.Now. It may undo an earlier interrupt.
	arm(deadline int64)
	// serve calls the watches that are ready. If none is and block is set, it
	// first waits for one, for the deadline or for an interrupt.
	serve(watches []*Watch, block bool)
	// interrupt ends the current or the next wait, without blocking or allocating.
	// It is harmless after close.
	interrupt()
	add(fd int, interest Events) error
	remove(fd int)
	close()
}

var errNoDescriptors = fault.Unavailable.Errorf("the poll loop cannot watch descriptors: it has no epoll here")

// channelParker waits without the kernel's help, and so takes no descriptors.
type channelParker struct {
	interrupted chan struct{}
	timer       *time.Timer
}

func newChannelParker() *channelParker {
	return &channelParker{interrupted: make(chan struct{}, 1), timer: time.NewTimer(never)}
}

func (p *channelParker) name() string { return "channel" }

func (p *channelParker) arm(deadline int64) {
	if deadline == never {
		p.timer.Stop()
		return
	}
	p.timer.Reset(time.Duration(deadline - rt.Now()))
}

func (p *channelParker) serve(_ []*Watch, block bool) {
	if !block {
		return
	}
	select {
	case <-p.interrupted:
	case <-p.timer.C:
	}
}

func (p *channelParker) interrupt() {
	select {
	case p.interrupted <- struct{}{}:
	default:
	}
}

func (p *channelParker) add(int, Events) error { return errNoDescriptors }
func (p *channelParker) remove(int)            {}
func (p *channelParker) close()                { p.timer.Stop() }
