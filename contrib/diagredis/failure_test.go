package diagredis

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
)

type reply string

func (r reply) Error() string { return string(r) }
func (reply) RedisError()     {}

func TestAMissingScriptFailsOnlyIfItIsNeverSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h, refused := new(hook), redis.NewCmd(t.Context(), "evalsha", "hash")
		refused.SetErr(reply("NOSCRIPT No matching script"))
		for _, sent := range []*redis.Cmd{redis.NewCmd(t.Context(), "eval", "return 1"), redis.NewCmd(t.Context(), "script", "load", "return 1"), redis.NewCmd(t.Context(), "ping")} {
			if err := h.pipelineFailure([]redis.Cmder{refused, refused}, refused.Err()); err != nil {
				t.Errorf("before %s: %v", sent.Name(), err)
			}
			if err := h.pipelineFailure([]redis.Cmder{sent}, nil); err != nil {
				t.Errorf("%s: %v", sent.Name(), err)
			}
			time.Sleep(time.Minute)
		}
		if h.pipelineFailure([]redis.Cmder{refused}, refused.Err()) == nil {
			t.Error("a script that was never sent is no failure")
		}
	})
}
