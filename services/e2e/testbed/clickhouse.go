package testbed

import (
	"context"
	"net/netip"

	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
)

// ClickHouseOptions configures StartClickHouse.
type ClickHouseOptions struct {
	Dir string
}

// ClickHouse is the embedded engine, with its URL, Query and Kill, made restartable.
type ClickHouse struct {
	*embedded.ClickHouse

	config embedded.ClickHouseConfig
}

// StartClickHouse starts the engine and waits until it answers. The program must
// have called embedded.RunChildIfAsked first thing in main or TestMain.
func StartClickHouse(ctx context.Context, options ClickHouseOptions) (*ClickHouse, error) {
	config := embedded.ClickHouseConfig{Dir: options.Dir, Log: zap.NewExample()}
	engine, err := embedded.StartClickHouse(ctx, config)
	if err != nil {
		return nil, err
	}
	config.NativePort = int(netip.MustParseAddrPort(engine.Addr).Port())
	config.HTTPPort = int(netip.MustParseAddrPort(engine.HTTPAddr).Port())
	return &ClickHouse{ClickHouse: engine, config: config}, nil
}

// Restart starts the engine again on the same ports and data, after a clean stop
// if it is running.
func (c *ClickHouse) Restart(ctx context.Context) error {
	_ = c.Stop() // after Kill, this only reports the kill
	engine, err := embedded.StartClickHouse(ctx, c.config)
	if err == nil {
		c.ClickHouse = engine
	}
	return err
}

// Stop shuts the engine down cleanly.
func (c *ClickHouse) Stop() error { return c.ClickHouse.Close() }

// Close ends the engine at once.
func (c *ClickHouse) Close() { c.Kill() }
