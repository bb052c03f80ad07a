package main

import (
	"context"
	"log"
	"time"

	"github.com/diagpipe/diagpipe/internal/analysis/waitgraph"
	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/frames"
	"github.com/diagpipe/diagpipe/internal/parse"
	_ "github.com/diagpipe/diagpipe/internal/provider/gowaits"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// finding has the keys of one of /diagnose's that are scored.
type finding struct {
	Kind     string    `json:"kind"`
	Summary  string    `json:"summary"`
	Culprits []culprit `json:"culprits"`
}

type culprit struct {
	Func  string `json:"func"`
	Line  int    `json:"line"`
	Guess bool   `json:"guess"`
}

var kinds = map[waitgraph.Verdict]string{waitgraph.Deadlock: "deadlock", waitgraph.Stuck: "stuck", waitgraph.Leak: "goroutine-leak"}

// findings starts diagpipe, and returns the roots of its first look.
func findings() (list []finding) {
	filters, _ := parse.Providers("go.waits:::interval=100ms;walk=true")
	s, err := session.NewStore(session.Options{}).Start(session.Config{Filters: filters, Duration: 20 * time.Second})
	if err != nil {
		log.Fatal(err)
	}
	var looks event.WaitLooks
	cursor := s.Read(context.Background(), event.ReadOptions{Follow: true})
	for record, err := range event.Records(cursor) {
		if err != nil {
			log.Fatal(err)
		}
		look := looks.Add(record)
		if look == nil {
			continue
		}
		for _, root := range waitgraph.Roots(look, waitgraph.Options{Program: frames.Here(), MinWait: 50 * time.Millisecond}) {
			f := finding{Kind: kinds[root.Verdict], Summary: string(root.Pattern)}
			for _, link := range root.Links {
				if link.Waits != nil {
					f.Summary += " " + string(link.Waits.Kind) + ":" + link.Waits.Name
				}
			}
			for _, c := range root.Culprits {
				f.Culprits = append(f.Culprits, culprit{c.Frame.Func, c.Frame.Line, c.Guess})
			}
			list = append(list, f)
		}
		return list
	}
	log.Fatal("no look was written: ", cursor.Info().Notes)
	return nil
}
