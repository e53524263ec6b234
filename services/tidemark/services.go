package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/loader"
)

func newCaptureCommand(o *options) *cobra.Command {
	return o.attach(&cobra.Command{
		Use:     "capture",
		Short:   "Publish MySQL's changes to Kafka",
		Example: "  tidemark capture --source mysql://cdc:password@db:3306 --include 'shop.*' --kafka kafka:9092",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := o.captureConfig()
			switch {
			case err != nil:
				return err
			case len(cfg.Sources) == 0:
				return errNoSource
			case len(cfg.Kafka.Brokers) == 0:
				return errNoKafka
			}
			return o.serve(cmd.Context(), "127.0.0.1:8081", func(t *run.Telemetry) error { return capture.Run(cmd.Context(), cfg, t) })
		},
	}, captureFlags, commonFlags, serviceFlags)
}

func newLoaderCommand(o *options) *cobra.Command {
	return o.attach(&cobra.Command{
		Use:     "loader",
		Short:   "Load changes from Kafka into ClickHouse",
		Example: "  tidemark loader --kafka kafka:9092 --clickhouse clickhouse://tidemark:password@ch:9000/tidemark",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := o.loaderConfig()
			switch {
			case err != nil:
				return err
			case len(cfg.Kafka.Brokers) == 0:
				return errNoKafka
			case o.clickhouse == "":
				return errNoClickHouse
			}
			return o.serve(cmd.Context(), "127.0.0.1:8082", func(t *run.Telemetry) error { return loader.Run(cmd.Context(), cfg, t) })
		},
	}, loaderFlags, commonFlags, serviceFlags)
}

// serve runs work with logs, metrics and health endpoints.
func (o *options) serve(ctx context.Context, defaultAddress string, work func(*run.Telemetry) error) error {
	log, err := run.NewLogger(o.logLevel, o.logFormat)
	if err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(o.listen, defaultAddress))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	telemetry := run.NewTelemetry(log)
	if o.pprof {
		telemetry.EnableProfiling()
	}
	defer telemetry.Serve(listener)()
	log.Info("serving health and metrics", zap.Stringer("address", listener.Addr()))
	if err := work(telemetry); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	log.Info("stopped")
	return nil
}
