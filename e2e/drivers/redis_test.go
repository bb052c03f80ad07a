//go:build unix

package drivers

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/extra/redisotel/v9"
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

// hookRedis adds some integrations to a client, from the outside in.
func hookRedis(t *testing.T, client *redis.Client, hooks string, opts ...diagredis.Option) {
	t.Cleanup(func() { client.Close() })
	for name := range strings.FieldsSeq(hooks) {
		if name == "diagredis" {
			client.AddHook(diagredis.Hook(opts...))
		} else {
			check(t, redisotel.InstrumentTracing(client))
		}
	}
}

var redisHooks = []string{"diagredis", "redisotel", "diagredis redisotel", "redisotel diagredis", "diagredis diagredis"}

func TestEachRedisCommandIsOneCall(t *testing.T) {
	for _, hooks := range redisHooks {
		t.Run(hooks, func(t *testing.T) {
			options, err := redis.ParseURL(servers(t).RedisURL)
			check(t, err)
			var dials atomic.Int32
			options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				dials.Add(1)
				return new(net.Dialer).DialContext(ctx, network, addr)
			}
			client := redis.NewClient(options)
			hookRedis(t, client, hooks)
			calls := recordJob(t, func(ctx context.Context) {
				check(t, client.Set(ctx, "secret", "secret", 0).Err())
				client.Get(ctx, "absent")
				client.LPop(ctx, "secret")
				check(t, redis.NewScript("return 1 -- "+rand.Text()).Run(ctx, client, nil).Err())
				if script := "return 2 -- " + rand.Text(); client.EvalSha(ctx, redis.NewScript(script).Hash(), nil).Err() != nil {
					check(t, client.Eval(ctx, script, nil).Err())
				}
				_, _ = client.Pipelined(ctx, func(p redis.Pipeliner) error { return redis.NewScript(rand.Text()).EvalSha(ctx, p, nil).Err() })
				for _, next := range []string{"get", "lpop"} {
					p := client.Pipeline()
					p.Get(ctx, "absent")
					p.Do(ctx, next, "secret")
					_, _ = p.Exec(ctx)
				}
			})
			want := []string{"SET", "GET", "LPOP ! failed", "EVALSHA", "EVAL", "EVALSHA", "EVAL", "pipeline: EVALSHA", "pipeline: GET", "pipeline: GET, LPOP ! failed"}
			if hooks == "redisotel" { // whose span has only a pipeline's first error
				want = []string{"SET", "GET", "LPOP ! failed", "EVALSHA", "EVAL", "EVALSHA", "EVAL", "pipeline", "pipeline", "pipeline"}
			}
			wantCalls(t, ofKind(calls, roundTrip), append(want, slices.Repeat([]string{"connect"}, int(dials.Load()))...)...)
		})
	}
}

// renaming is a connection to a Redis that lacks some commands: it misspells them on their way.
type renaming struct {
	net.Conn
	commands []string
}

func (c renaming) Write(b []byte) (int, error) {
	for _, name := range c.commands {
		b = bytes.ReplaceAll(b, []byte("\n"+name+"\r"), []byte("\n"+name[:len(name)-1]+"_\r"))
	}
	return c.Conn.Write(b)
}

func TestRedisNeverEchoesAPassword(t *testing.T) {
	for _, hooks := range redisHooks {
		for _, lacks := range []string{"hello", "hello auth"} {
			options, err := redis.ParseURL(servers(t).RedisURL)
			check(t, err)
			options.Dialer = func(ctx context.Context, network, addr string) (net.Conn, error) {
				conn, err := new(net.Dialer).DialContext(ctx, network, addr)
				return renaming{conn, strings.Fields(lacks)}, err
			}
			client := redis.NewClient(options)
			hookRedis(t, client, hooks, diagredis.RecordValues())
			r := diagtest.Record(t, "@call")
			ctx := t.Context()
			if err := client.Get(ctx, "absent").Err(); lacks == "hello auth" && !strings.Contains(err.Error(), servers(t).Password) {
				t.Fatalf("the server does not echo the password: %v", err)
			}
			// A subscription sets its connection up outside any command.
			subscription := client.Subscribe(ctx, "news")
			_, _ = subscription.ReceiveTimeout(ctx, time.Second)
			check(t, subscription.Close())
			if failed := slices.DeleteFunc(r.Events(), func(e diagtest.Event) bool { return e.Failure == "" }); lacks == "hello" && len(failed) > 0 {
				t.Errorf("%s: the client did without HELLO, but these failed: %+v", hooks, failed)
			}
			client.Do(ctx, "config", "set", "absent", "secret")
			client.Do(ctx, "acl", "setuser", "someone", "secret")
			_, _ = client.Pipelined(ctx, func(p redis.Pipeliner) error { return p.Do(ctx, "hello", 3, "secret").Err() })
			wantNoSecret(t, r)
			r.Stop()
		}
	}
}
