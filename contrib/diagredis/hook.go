// Package diagredis records the commands that a program sends with go-redis.
//
//	client.AddHook(diagredis.Hook())
//
// The provider is redis, and its call is Command: one command, a pipeline, or a new
// connection. Commands that wait on purpose, such as BLPOP, are never called slow.
//
// Only a command's name is recorded, and only an error's code, unless the host passes
// [RecordValues]. While nobody listens, commands pass straight through.
package diagredis

import (
	"context"
	"net"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
)

const system = "Redis"

var commands = eventpipe.NewCall[command](eventpipe.NewProvider("redis"), "Command", eventpipe.Options{})

type command struct {
	Commands int      `diag:"commands"` // more than one in a pipeline
	Args     []string `diag:"args"`     // only with RecordValues
}

// Hook returns a hook for a client, a cluster client or a ring. Other hooks work as before.
func Hook(opts ...Option) redis.Hook {
	h := new(hook)
	for _, opt := range opts {
		h.values = h.values || opt.values
	}
	return h
}

// Option configures [Hook].
type Option struct{ values bool }

// RecordValues also records the keys and values of single commands, and the text of
// errors. Whoever may read recordings may then read that data. Commands that may carry
// a password, such as AUTH and CONFIG, are still recorded without their arguments and
// without the text of their errors.
func RecordValues() Option { return Option{values: true} }

type hook struct {
	values bool
	// refusedAt is when the server first lacked a script, since one was last sent.
	refusedAt atomic.Pointer[time.Time]
}

// wanted leaves out commands inside another: those that set up its connection, and
// the same one again where a cluster and its nodes both have the hook.
func wanted(ctx context.Context) bool { return commands.Enabled() && commands.Span(ctx) == nil }

// Each hook ends its span in a deferred call, so that a panic leaves no call open.

func (h *hook) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		if w, _ := eventpipe.CurrentCall(ctx); w.Name == "connect" && w.System == system && !w.Fallback {
			return next(ctx, network, addr) // the hook was added twice
		}
		ctx, span := commands.Start(ctx, eventpipe.Work{Name: "connect", System: system}, command{})
		defer span.End()
		conn, err := next(ctx, network, addr)
		if err != nil {
			span.Fail(h.recordable("connect", err))
		}
		return conn, err
	}
}

func (h *hook) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if !wanted(ctx) {
			return next(ctx, cmd)
		}
		name, fields := nameOf(cmd), command{Commands: 1}
		if h.values {
			fields.Args = argsOf(name, cmd)
		}
		ctx, span := commands.Start(ctx, eventpipe.Work{Name: name, System: system, Stream: blocks(name, cmd)}, fields)
		defer span.End()
		err := next(ctx, cmd)
		if h.failed(name, err) {
			span.Fail(h.recordable(name, err))
		}
		return err
	}
}

func (h *hook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if !wanted(ctx) {
			return next(ctx, cmds)
		}
		ctx, span := commands.Start(ctx, pipelineWork(cmds), command{Commands: len(cmds)})
		defer span.End()
		err := next(ctx, cmds)
		span.Fail(h.pipelineFailure(cmds, err))
		return err
	}
}
