package diagredis

import (
	"context"
	"testing"

	"github.com/redis/go-redis/v9"
)

// Tests against a real server are in e2e/drivers.

func TestNames(t *testing.T) {
	for _, c := range []struct {
		args   []any
		name   string
		blocks bool
	}{
		{[]any{"get", "secret"}, "GET", false},
		{[]any{"json.set", "secret"}, "JSON.SET", false},
		{[]any{"config", "set", "requirepass", "secret"}, "CONFIG SET", false},
		{[]any{"set secret 1"}, "?", false},
		{[]any{7}, "?", false},
		{nil, "?", false},
		{[]any{"blpop", "secret", 1}, "BLPOP", true},
		{[]any{"xread", "block", 100, "streams", "s", "$"}, "XREAD", true},
		{[]any{"xread", "streams", "block", "0"}, "XREAD", false},
	} {
		cmd := redis.NewCmd(t.Context(), c.args...)
		if name := nameOf(cmd); name != c.name || blocks(name, cmd) != c.blocks {
			t.Errorf("%v is %q, and blocks: %v", c.args, name, blocks(name, cmd))
		}
	}
}

func TestNoAllocationWhileNobodyListens(t *testing.T) {
	process := Hook().ProcessHook(func(context.Context, redis.Cmder) error { return nil })
	cmd := redis.NewCmd(t.Context(), "get", "a")
	if n := testing.AllocsPerRun(100, func() { _ = process(context.Background(), cmd) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}
