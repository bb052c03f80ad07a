package main

import (
	"context"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

var messages = eventpipe.NewRequest[struct{}](eventpipe.NewProvider("queue"), "Message", eventpipe.Options{})

var prices = make(chan int)

func init() {
	scenes["consumers"] = func() func() { return consumers(false, awaitPrice) }
	scenes["streams"] = func() func() {
		subscribe := consumers(true, awaitPrice)
		for range 8 {
			subscribe()
		}
		return func() {}
	}
}

func awaitPrice(context.Context) { <-prices }

// consumers hands each request to a consumer of a queue, of which some always stay idle.
func consumers(stream bool, handle func(context.Context)) func() {
	queue := make(chan string, 1<<16)
	for range 16 {
		go consume(queue, stream, handle)
	}
	return func() { queue <- "orders" }
}

func consume(queue chan string, stream bool, handle func(context.Context)) {
	for topic := range queue {
		ctx, span := messages.Start(context.Background(), eventpipe.Work{Name: topic, Stream: stream}, struct{}{})
		handle(ctx)
		span.End()
	}
}
