package ingest

import (
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

// maxClockLead is how far the server's clock may be ahead of ours and still be
// followed. Time never comes back, so following a jump would spoil it for good.
const maxClockLead = change.Micros(5 * time.Minute / time.Microsecond)

// clock gives each transaction its time, and keeps the watermark below the time
// of every transaction still to come.
type clock struct {
	time, watermark change.Micros
	// primary says that commits begin on this server.
	primary bool
	alarm   func(lead time.Duration)
}

// believe returns the server's reading, or ours if that is far ahead.
func (c *clock) believe(reading, now change.Micros) change.Micros {
	if reading-now <= maxClockLead {
		return reading
	}
	c.alarm(time.Duration(reading-now) * time.Microsecond)
	return now
}

// timeOf returns the time of the next transaction.
func (c *clock) timeOf(commit *binlog.Commit, now change.Micros) change.Micros {
	if commit.Coarse { // any session can set such a time
		return max(c.time, c.watermark+1, min(commit.Original, now))
	}
	return max(c.time, c.watermark+1, c.believe(min(commit.Original, commit.Immediate), now))
}

// committed records that a transaction with the given time was read to its end.
// foreign says that it bears another server's id.
func (c *clock) committed(commit *binlog.Commit, at change.Micros, foreign bool) {
	c.time = at
	// A write made on a replica says nothing of how far replication has come.
	if c.primary || foreign || commit.Original != commit.Immediate {
		// The next transaction may have the same time.
		c.watermark = max(c.watermark, min(at, commit.Original)-1)
	}
}

// passed records that the log was read up to where a probe found its end.
func (c *clock) passed(p *probe) {
	if c.primary = p.primary; p.primary {
		c.watermark = max(c.watermark, c.believe(p.serverTime, p.ownTime))
	}
}
