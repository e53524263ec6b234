package ingest

import (
	"context"
	"fmt"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
)

const probePeriod = 250 * time.Millisecond

// probe says that whatever had committed by serverTime lies before end.
type probe struct {
	ownTime, serverTime change.Micros
	end                 mysql.Position
	primary             bool
}

func takeProbe(server *mysql.Server) (p probe, err error) {
	p.ownTime = change.MicrosOf(time.Now())
	// The order matters: the clock, and only then the end of the log.
	if p.serverTime, err = server.Clock(); err != nil {
		return p, err
	}
	if p.end, err = server.End(); err != nil {
		return p, err
	}
	p.primary, err = server.IsPrimary()
	return p, err
}

// sendProbes keeps a recent probe in probes. reached is a place that the log is
// known to have.
func sendProbes(ctx context.Context, server *mysql.Server, wasPrimary bool, reached mysql.Position, probes chan probe) error {
	for {
		p, err := takeProbe(server)
		if err != nil {
			return err
		}
		if p.end.Before(reached) {
			return fmt.Errorf("the binary log reached %s and now ends at %s", reached, p.end)
		}
		// A promotion in mid-probe would leave a replica's clock and end.
		reached, wasPrimary, p.primary = p.end, p.primary, p.primary && wasPrimary
		select {
		case <-probes: // too old to be worth taking
		default:
		}
		probes <- p
		if err := run.Sleep(ctx, probePeriod); err != nil {
			return err
		}
	}
}
