package ingest

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/source/binlog"
)

func TestNoTransactionFallsInAClosedPeriodWhateverTheClocksDo(t *testing.T) {
	const now = change.Micros(1e15)
	reading := rapid.Map(rapid.Int64Range(-3*int64(maxClockLead), 3*int64(maxClockLead)), func(lead int64) change.Micros { return now + change.Micros(lead) })
	rapid.Check(t, func(t *rapid.T) {
		c := clock{alarm: func(time.Duration) {}}
		for steps := range change.Micros(30) {
			before := c
			if rapid.Bool().Draw(t, "probe") {
				c.passed(&probe{ownTime: now, serverTime: reading.Draw(t, "clock"), primary: rapid.Bool().Draw(t, "primary")})
			} else {
				commit := binlog.Commit{Original: reading.Draw(t, "original"), Immediate: reading.Draw(t, "immediate"), Coarse: rapid.Bool().Draw(t, "coarse")}
				at := c.timeOf(&commit, now)
				c.committed(&commit, at, rapid.Bool().Draw(t, "foreign"))
				if at <= before.watermark || at < before.time || c.watermark >= at {
					t.Fatalf("the time %d took the clock from %+v to %+v", at, before, c)
				}
			}
			if c.watermark < before.watermark || max(c.time, c.watermark) > now+maxClockLead+steps {
				t.Fatalf("the clock went from %+v to %+v", before, c)
			}
		}
	})
}

func TestAJumpAheadRaisesAnAlarmAndIsNotFollowed(t *testing.T) {
	const now, hour = change.Micros(1e15), change.Micros(3600e6)
	var alarm time.Duration
	c := clock{primary: true, alarm: func(lead time.Duration) { alarm = lead }}
	if at := c.timeOf(&binlog.Commit{Original: now + hour, Immediate: now + hour}, now); at != now || alarm != time.Hour {
		t.Errorf("the time is %d and the alarm %s", at, alarm)
	}
}
