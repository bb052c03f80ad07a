//go:build unix

package drivers

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/diagpipe/diagpipe/contrib/diagredis"
	"github.com/diagpipe/diagpipe/diag/diagtest"
)

func openRedis(t *testing.T, opts ...diagredis.Option) *redis.Client {
	options, err := redis.ParseURL(servers(t).RedisURL)
	check(t, err)
	client := redis.NewClient(options)
	t.Cleanup(func() { client.Close() })
	client.AddHook(diagredis.Hook(opts...))
	return client
}

func TestRedisCommands(t *testing.T) {
	ctx, client := t.Context(), openRedis(t)
	check(t, client.Ping(ctx).Err())
	r := diagtest.Record(t, "redis")
	check(t, client.Set(ctx, "secret", "secret", 0).Err())
	client.Get(ctx, "absent")
	client.LPop(ctx, "secret")
	client.Do(ctx, "get secret")
	check(t, second(client.TxPipelined(ctx, func(p redis.Pipeliner) error {
		p.Get(ctx, "secret")
		p.Get(ctx, "secret")
		return nil
	})))
	sent := slices.DeleteFunc(r.Events("Command"), func(e diagtest.Event) bool { return e.Fields["operation"] == "connect" })
	wantCalls(t, sent, "SET", "GET", "LPOP ! Redis answered WRONGTYPE", "? ! Redis answered ERR", "pipeline: MULTI, GET, EXEC")

	client.Eval(ctx, "return redis.error_reply('secret a')", nil)
	check(t, openRedis(t).Ping(ctx).Err()) // a new connection, which logs in
	wantNoSecret(t, r)
}

func TestRedisValuesOnRequest(t *testing.T) {
	r := diagtest.Record(t, "redis")
	client := openRedis(t, diagredis.RecordValues())
	check(t, client.Set(t.Context(), "key", "value", 0).Err(), client.Do(t.Context(), "auth", servers(t).Password).Err())
	if all := fmt.Sprint(r.Events()); !strings.Contains(all, "[key value]") {
		t.Errorf("got %s", all)
	}
	wantNoSecret(t, r)
}
