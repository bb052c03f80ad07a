package diaghttp

import (
	"context"
	"time"

	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
	"github.com/diagpipe/diagpipe/internal/store/session"
)

// This file gives a handler what heavy work needs: a turn at the CPU, and memory.

// beginExport waits briefly for a turn at work that takes much memory or CPU, such as
// converting a recording. The turn ends when the handler returns. A second call does nothing.
func (c *call) beginExport() error {
	if c.exporting {
		return nil
	}
	if err := c.takeTurn(); err != nil {
		return err
	}
	c.exporting = true
	c.atEnd(c.endTurn)
	return nil
}

func (c *call) takeTurn() error {
	timer := time.NewTimer(c.server.timing.turn)
	defer timer.Stop()
	select {
	case c.server.exports <- struct{}{}:
		return nil
	case <-timer.C:
		return fault.Limit.Errorf("this server is at its limit of %d exports at once; try again when one has finished", maxExports)
	case <-c.ctx.Done():
		return context.Cause(c.ctx)
	}
}

func (c *call) endTurn() { <-c.server.exports }

// recordToAnalyze runs a session to its end, and returns it with the export begun. A busy
// server refuses before it records. It takes no turn while it records, and is not refused
// afterwards, since the moment that it recorded will not come again.
func (c *call) recordToAnalyze(cfg session.Config) (*source, error) {
	if err := c.takeTurn(); err != nil {
		return nil, err
	}
	c.endTurn()
	sess, err := c.record(cfg)
	if err != nil {
		return nil, err
	}
	select {
	case <-sess.Done():
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
	}
	if err := c.beginExport(); err != nil && fault.KindOf(err) != fault.Limit {
		return nil, err
	}
	c.exporting = true
	return sessionSource(sess), nil
}

// exportMemory returns an account for the tables of an export or an analysis, which is
// closed when the handler returns. It draws on the room for reads, and so evicts nothing.
func (c *call) exportMemory() *memory.Account { return c.account(c.server.store.Limit().Reads()) }

// cacheMemory is exportMemory for caches, which work at any size and are refused sooner.
func (c *call) cacheMemory() *memory.Account { return c.account(c.server.store.Limit().Caches()) }

func (c *call) account(budget memory.Budget) *memory.Account {
	account := memory.NewAccount(budget, 0)
	c.atEnd(account.Close)
	return account
}
