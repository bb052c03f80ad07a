package frames

import (
	"slices"

	"github.com/diagpipe/diagpipe/internal/event"
)

// A queueRow says how a library hands the items of a queue to the user's code.
type queueRow struct {
	library string
	// calls runs the user's function for each item. With no feeds, it also waits for the next.
	calls string
	// feeds has fetched an item, and waits in a select or a send until the consumer has room for it.
	feeds string
}

var queueRows = []queueRow{
	{library: "NATS", calls: "github.com/nats-io/nats%2ego.(*Conn).waitForMsgs"},
	{library: "asynq", calls: "github.com/hibiken/asynq.(*processor).perform", feeds: "github.com/hibiken/asynq.(*processor).exec"},
	{library: "Kafka", feeds: "github.com/segmentio/kafka-go.(*reader).sendMessage"},
	{library: "Kafka", feeds: "github.com/IBM/sarama.(*partitionConsumer).responseFeeder"},
	{library: "RabbitMQ", feeds: "github.com/rabbitmq/amqp091-go.(*consumers).buffer"},
}

// QueueRole is what a goroutine does for a library's queue.
type QueueRole uint8

// The roles.
const (
	Subscribes QueueRole = iota + 1 // waits for each item in turn, and calls the user's code with it
	RunsItem                        // calls the user's code with one item
	Feeds                           // has an item, and waits for the consumer
)

// QueueRoleOf returns the role of a goroutine in a state at a stack, and whose queue it is. The role is 0 if it has none.
func QueueRoleOf(stack []event.Frame, state State) (role QueueRole, library string) {
	for _, row := range queueRows {
		has := func(name string) bool {
			return name != "" && slices.ContainsFunc(stack, func(f event.Frame) bool { return f.Func == name })
		}
		switch caller := Caller(stack); {
		case has(row.calls) && row.feeds == "":
			return Subscribes, row.library
		case has(row.calls):
			return RunsItem, row.library
		case (state == Select || state == Send) && caller >= 0 && stack[caller].Func == row.feeds:
			return Feeds, row.library
		}
	}
	return 0, ""
}

// SubscriptionOf returns the function on a stack in which a library waits for each item in turn, and the library. It may find none.
func SubscriptionOf(stack []event.Frame) (function, library string) {
	for _, row := range queueRows {
		if row.feeds == "" && slices.ContainsFunc(stack, func(f event.Frame) bool { return f.Func == row.calls }) {
			return row.calls, row.library
		}
	}
	return "", ""
}

func namesOfQueues() (names []string) {
	for _, row := range queueRows {
		names = append(names, row.calls, row.feeds)
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
