//go:build linux

package hangs

import "testing"

// told has what /diagnose must say of each scene that hangs. "…" stands for any text.
var told = map[string]string{
	"opposite-orders": "[critical] deadlock: main.(*ledger).… holds main.account.mu and waits for another main.account.mu, which main.(*ledger).… while it waits for the first. The waits are in main.(*ledger).…. 12 requests wait behind them…such as by id",
	"generic-twice":   "[critical] deadlock: main.(*cache[...]).fill holds main.cache.mu, and waits for it again in main.(*cache[...]).size. 11 requests wait behind it",
	"read-twice":      "[critical] deadlock: main.(*settings).each …holds a read lock on main.settings.RWMutex, and waits to read it again in main.(*settings).get, behind a writer",
	"panic":           "[critical] deadlock: main.(*stats).mean may have left main.stats.mu locked, if it panicked…12 requests",
	"early-return":    "[critical] deadlock: main.(*stock).reserve may have left main.stock.mu locked, on a path that returns without unlocking. Nobody is left to unlock it",
	"locker":          "[critical] deadlock: main.(*quota).spend may have left main.quota.guard locked",
	"send-under-lock": "[critical] deadlock: main.(*bus).emit holds main.bus.mu and waits to send on main.bus.events. main.(*bus).dispatch would receive from that, but waits for main.bus.mu.",
	"own-queue":       "[critical] deadlock: main.(*crawler).follow waits to send on main.crawler.pages (full at 4 of 4), though it runs inside main.(*crawler).work, which would receive from that.…its own queue",
	"second-slot":     "[critical] deadlock: main.descend…waits to send on errgroup.Group.sem (full at 1 of 1)…wait for a second",
	"errgroup":        "[critical] deadlock: main.gather…errgroup.Group.wg (3 not done)…in the same way",

	"once":          "[critical] stuck: main.(*catalog).lookup has held main.catalog.loaded for …waits to read from 127.0.0.1:… in main.(*catalog).load…caller of a Once",
	"logger":        "[critical] stuck: main.logOrder has held slog.commonHandler.mu for …writes to a pipe, which is full…collector of logs",
	"broadcast":     "[critical] stuck: main.(*hub).publish has held main.room.mu for …writes to 127.0.0.1:…, which is not reading, in main.(*socketSink).deliver. 12 requests…deadline on the write",
	"keyed":         "[critical] stuck: main.(*files).… has probably held a mutex for …waits to read from 127.0.0.1",
	"spin":          "[critical] stuck: main.(*index).last has …held main.index.mu for …while it keeps running",
	"remap":         "[critical] stuck: main.backup has probably held a read lock on bbolt.DB.mmaplock for …which is not reading…12 requests",
	"consumer-gone": "[warning] stuck: main.(*mailer).enqueue waits to send on main.mailer.queue (full at 4 of 4). 8 requests have waited there…No goroutine is seen to receive",
	"wait-group":    "[critical] stuck: main.resizeAll waits for a WaitGroup (1 not done). 12 requests…Nobody is left to call Done",
	"consumers":     "[critical] stuck: main.awaitPrice waits to receive from main.prices. 12 jobs have waited there",
	"cond":          "stuck: main.(*limiter).acquire waits on main.limiter.freed…Nothing can ever wake them",
	"slots-kept":    "[critical] stuck: main.(*downloads).fetch waits to send on main.downloads.slots (full at 2 of 2). 10 requests…give the slot back",

	"call-under-lock": "[critical] stuck: main.(*tokens).refresh has held main.tokens.mu for …while it waits for an answer in main.(*tokens).fetch (http.Get). 11 requests wait behind it",
	"shared-call":     "[critical] stuck: main.(*tokens).fetch runs inside main.(*tokens).share, which would signal singleflight.call.wg…waits for an answer (http.Get). 11 requests wait behind it",
	"open-bodies":     "[critical] stuck: main.ping waits for a connection (http.(*Client).Get). 10 requests…The bodies of 2 responses have stayed open…Close the body",

	"abandoned": "goroutine-leak: main.quote.func1 waits to send on a channel of int…No receiver is left. main.quote started them",
}

func TestEachPatternIsToldFromItsRoot(t *testing.T) {
	each(t, told, func(t *testing.T, scene, want string) {
		says(t, start(t, fastBuild(), scene).mountAfter(12).diagnose(), want)
	})
}
