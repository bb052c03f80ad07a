package main

import (
	"net/http"
	"sync"
	"time"
)

// serveShipping asks three carriers at once, and waits for them all.
func (s *shop) serveShipping(w http.ResponseWriter, _ *http.Request) {
	var post, courier, freight float64
	var asking sync.WaitGroup
	asking.Go(func() { post = askPost() })
	asking.Go(func() { courier = askCourier() })
	asking.Go(func() { freight = askFreight(s.faults.fanout.strikes()) })
	asking.Wait()
	reply(w, map[string]float64{"post": post, "courier": courier, "freight": freight})
}

func askPost() float64 {
	time.Sleep(time.Millisecond)
	return 4.5
}

func askCourier() float64 {
	time.Sleep(2 * time.Millisecond)
	return 9
}

func askFreight(slow bool) float64 {
	delay := 2 * time.Millisecond
	if slow {
		delay = 200 * time.Millisecond
	}
	time.Sleep(delay)
	return 24
}
