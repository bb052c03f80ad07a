package render

import (
	"cmp"
	"fmt"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/model"
	"github.com/diagpipe/diagpipe/internal/analysis/rules"
	"github.com/diagpipe/diagpipe/internal/analysis/threshold"
	"github.com/diagpipe/diagpipe/internal/words"
)

func (d *draft) backlog(b *rules.Backlog) {
	d.Evidence, d.ask = Evidence{"perSecond": b.PerSecond, "workers": b.Workers}, askGoroutines
	d.Advice = "Make each item quicker or take them in batches, run more consumers at once, or have the producers slow down."
	if d.found.IsFault() {
		d.sayCulprit("cannot keep up with its queue")
	} else {
		d.say("%s is always busy.", b.At)
		d.Advice = "This is as it should be for a batch. If the items are waited for, make each quicker or run more consumers at once."
	}
	d.sayQueue(b)
	if b.Rise != nil {
		d.say("That grew by %s in %s, %.1f a second.", words.Number(b.Rise.Change()), words.Duration(b.Rise.Span()), b.Rise.PerSecond())
		d.Evidence["growthPerSecond"] = b.Rise.PerSecond()
	}
	if b.PerSecond > 0 {
		pace := when(b.Workers > 0, fmt.Sprintf(", %.0f at a time and %s each", max(b.Workers, 1), words.Duration(time.Duration(b.Workers/b.PerSecond*float64(time.Second)))))
		d.say("It takes about %.1f items a second%s.", b.PerSecond, pace)
	}
	for i, p := range b.Parts[:min(len(b.Parts), 2)] {
		if i == 0 || p.Share >= threshold.EveryItemShare {
			d.say("%s of an item's time is spent in %s%s.", words.Percent(p.Share), p.Stack.Place, partWords(p))
		}
	}
	if b.Job != "" {
		d.ask, d.route = askRequests, b.Job
	}
}

func partWords(p rules.Part) string {
	switch kind := p.Kind(); kind {
	case model.Running:
		return " or nearby, running or waiting for a CPU"
	case model.Syscall:
		return ", in system calls"
	default:
		return waitingFor(kind, p.Stack)
	}
}

func (d *draft) sayQueue(b *rules.Backlog) {
	switch q, senders := b.Channel, b.Senders; {
	case senders != nil:
		routes := words.List(senders.RouteNames(), 3)
		d.say("%s waiting for it in %s%s.", are(senders.Count(), cmp.Or(when(senders.Serving(), "handler"), "goroutine")), senders.At, when(routes != "", ", from "+routes))
		d.Evidence["length"] = senders.Count()
	case q != nil:
		name := cmp.Or(q.Name, "A channel of "+q.Elem)
		switch {
		case b.Rise != nil:
			d.say("%s holds %s, and has room for %s.", name, words.Count(q.Length, "item"), words.Number(q.Capacity))
		case q.EverBlocked:
			d.say("%s stays full, at %s, and its senders wait.", name, words.Count(q.Capacity, "item"))
		default:
			d.say("%s stays full, at %s, and no sender waits: items are probably dropped.", name, words.Count(q.Capacity, "item"))
		}
		d.Evidence["length"], d.Evidence["capacity"] = q.Length, q.Capacity
	case b.Busy > 0:
		d.say("For %s the next item%s was always waiting. The queue's length cannot be seen from here.", words.Duration(b.Busy), when(b.Library != "", " from "+b.Library))
	default:
		d.say("Each run of the job %s begins as another ends. Whether a queue grows behind them cannot be seen from here.", b.Job)
	}
}
