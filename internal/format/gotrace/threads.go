package gotrace

import "errors"

// thread is a position in one thread's events.
type thread struct {
	id      uint64
	batches []batch // that it has yet to begin
	rest    []byte  // of the batch that it is in
	running int32   // its goroutine, as an index into Parser.goroutines; 0 is none

	// Its next event.
	kind byte
	time uint64
	args [5]uint64 // args[0] is the time since the event before
}

// advance reads the thread's next event that may give a step, and reports whether there is one.
func (p *Parser) advance(t *thread) bool {
	for p.readEvent(t) {
		if !givesNoStep[t.kind] {
			return true
		}
	}
	return false
}

func (p *Parser) readEvent(t *thread) bool {
	for len(t.rest) == 0 {
		if len(t.batches) == 0 {
			return false
		}
		t.rest, t.time, t.batches = t.batches[0].body, t.batches[0].time, t.batches[1:]
	}
	t.kind = t.rest[0]
	n := varintsOf[t.kind]
	rest, ok := uvarints(t.rest[1:], t.args[:n])
	if !ok || n == 0 {
		p.fail(badEvent(t.kind))
		return false
	}
	t.rest, t.time = rest, t.time+t.args[0]
	return true
}

var errOrder = errors.New("its events cannot be put in order")

// merge applies all threads' events in time order.
//
// Threads' clocks may differ by a hair, so the earliest event may depend on a later one,
// as when a goroutine starts before it was woken. Its thread is then set aside until
// another event has been applied.
func (p *Parser) merge() {
	p.findThreads()
	queue := make(threadQueue, 0, len(p.threads))
	for i := range p.threads {
		if t := &p.threads[i]; p.advance(t) {
			queue.push(t)
		}
	}
	var aside []*thread
	patience := 8 * len(p.data) // keeps the work linear, whatever a damaged file says
	samples := p.samples
	for len(queue) > 0 && p.err == nil {
		t := queue[0]
		for ; len(samples) > 0 && samples[0].time < t.time; samples = samples[1:] {
			p.sample(samples[0])
		}
		if !p.apply(t) {
			aside = append(aside, t)
			if queue.pop(); patience == 0 {
				break
			}
			patience--
			continue
		}
		if p.advance(t) {
			queue.sink()
		} else {
			queue.pop()
		}
		for _, t := range aside {
			queue.push(t)
		}
		aside = aside[:0]
	}
	if len(aside) > 0 {
		p.fail(errOrder)
	}
	for _, s := range samples {
		p.sample(s)
	}
}

func (p *Parser) findThreads() {
	for first, next := 0, 0; first < len(p.batches); first = next {
		id := p.batches[first].thread
		for next < len(p.batches) && p.batches[next].thread == id {
			next++
		}
		p.threads = push(p, p.threads, thread{id: id, batches: p.batches[first:next]})
	}
}

// threadQueue is a binary heap, with the thread whose event is earliest first.
// It is written out to spare each event the calls through an interface of container/heap.
type threadQueue []*thread

func (q *threadQueue) push(t *thread) {
	*q = append(*q, t)
	for h, i := *q, len(*q)-1; i > 0 && h[i].time < h[(i-1)/2].time; i = (i - 1) / 2 {
		h[i], h[(i-1)/2] = h[(i-1)/2], h[i]
	}
}

func (q *threadQueue) pop() {
	last := len(*q) - 1
	(*q)[0] = (*q)[last]
	*q = (*q)[:last]
	q.sink()
}

// sink moves the first thread down to its place.
func (q *threadQueue) sink() {
	h := *q
	for i, child := 0, 1; child < len(h); i, child = child, 2*child+1 {
		if child+1 < len(h) && h[child+1].time < h[child].time {
			child++
		}
		if h[i].time <= h[child].time {
			return
		}
		h[i], h[child] = h[child], h[i]
	}
}
