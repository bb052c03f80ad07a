package diagredis

import (
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/diagpipe/diagpipe/diag/eventpipe"
	"github.com/diagpipe/diagpipe/diag/redact"
)

var (
	blocking = setOf("BLPOP BRPOP BRPOPLPUSH BLMOVE BLMPOP BZPOPMIN BZPOPMAX BZMPOP MONITOR")
	// The first argument of these is a subcommand.
	containers = setOf("ACL CLIENT CLUSTER COMMAND CONFIG DEBUG FUNCTION LATENCY MEMORY OBJECT PUBSUB SCRIPT SENTINEL SLOWLOG XGROUP XINFO")
	// The arguments of these may hold a password.
	secret = setOf("ACL AUTH CONFIG HELLO MIGRATE SENTINEL ?")
)

// commonest spares most commands the allocation of their name in capitals.
var commonest = func() map[string]string {
	names := map[string]string{}
	for name := range setOf(`GET SET DEL MGET MSET EXISTS EXPIRE TTL INCR INCRBY SETNX SETEX HGET HSET HGETALL HMGET HDEL HINCRBY LPUSH RPUSH
		LPOP RPOP LRANGE SADD SREM SMEMBERS SISMEMBER ZADD ZREM ZRANGE ZSCORE ZINCRBY XADD XACK EVAL EVALSHA PUBLISH MULTI EXEC`) {
		names[strings.ToLower(name)] = name
	}
	return names
}()

func setOf(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// nameOf returns a command's name as Redis's manual writes it, such as "CONFIG GET".
func nameOf(cmd redis.Cmder) string {
	name := word(cmd, 0)
	if containers[name] && len(cmd.Args()) > 1 {
		return name + " " + word(cmd, 1)
	}
	return name
}

// word returns an argument in capitals, or "?" if it is no command's name: Do sends
// whatever it is given, such as a whole command line.
func word(cmd redis.Cmder, index int) string {
	var text string
	if args := cmd.Args(); index < len(args) {
		text, _ = args[index].(string)
	}
	if name, ok := commonest[text]; ok {
		return name
	}
	foreign := func(r rune) bool { return (r|0x20 < 'a' || r|0x20 > 'z') && r != '.' && r != '_' && r != '-' }
	if text == "" || len(text) > 32 || strings.ContainsFunc(text, foreign) {
		return "?"
	}
	return strings.ToUpper(text)
}

// blocks reports whether a command waits on purpose.
func blocks(name string, cmd redis.Cmder) bool {
	if name != "XREAD" && name != "XREADGROUP" {
		return blocking[name]
	}
	for i := range cmd.Args() {
		if option := word(cmd, i); option == "BLOCK" || option == "STREAMS" {
			return option == "BLOCK"
		}
	}
	return false
}

const (
	maxArgs          = 50
	maxPipelineKinds = 8 // different commands that a pipeline is named after
)

func mayCarryPassword(name string) bool {
	first, _, _ := strings.Cut(name, " ")
	return secret[first]
}

func argsOf(name string, cmd redis.Cmder) (texts []string) {
	if mayCarryPassword(name) {
		return nil
	}
	args := cmd.Args()
	for _, arg := range args[1:min(len(args), 1+maxArgs)] {
		texts = append(texts, redact.Shorten(arg))
	}
	return texts
}

func pipelineWork(cmds []redis.Cmder) eventpipe.Work {
	w := eventpipe.Work{System: system}
	var kinds []string
	for _, cmd := range cmds {
		name := nameOf(cmd)
		w.Stream = w.Stream || blocks(name, cmd)
		if slices.Contains(kinds, name) {
			continue
		}
		if len(kinds) == maxPipelineKinds {
			kinds = append(kinds, "…")
			break
		}
		kinds = append(kinds, name)
	}
	w.Name = "pipeline: " + strings.Join(kinds, ", ")
	return w
}
