package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/spf13/cobra"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/loader"
	"github.com/tidemark-cdc/tidemark/services/quality"
)

const (
	defaultAPIAddress = "127.0.0.1:8080"
	defaultQualityURL = "http://" + defaultAPIAddress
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
			if err := cmp.Or(err, o.requireServers()); err != nil {
				return err
			}
			return o.serve(cmd.Context(), "127.0.0.1:8082", func(t *run.Telemetry) error { return loader.Run(cmd.Context(), cfg, t) })
		},
	}, clickHouseFlags, loaderFlags, commonFlags, serviceFlags)
}

func newQualityCommand(o *options) *cobra.Command {
	cmd := o.attach(&cobra.Command{
		Use:     "quality",
		Short:   "Prove what has arrived, and tell jobs when data is ready",
		Example: "  tidemark quality --kafka kafka:9092 --clickhouse clickhouse://tidemark:password@ch:9000/tidemark",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := o.qualityConfig()
			if err := cmp.Or(err, o.requireServers(), o.checkExposure()); err != nil {
				return err
			}
			return o.serve(cmd.Context(), defaultAPIAddress, func(t *run.Telemetry) error { return quality.Run(cmd.Context(), cfg, t) })
		},
	}, clickHouseFlags, qualityFlags, commonFlags, serviceFlags)
	cmd.Flags().AddFlag(o.groups[captureFlags].Lookup("source")) // for the setting verify
	return cmd
}

func (o *options) requireServers() error {
	switch {
	case len(o.kafka) == 0:
		return errNoKafka
	case o.clickhouse == "":
		return errNoClickHouse
	default:
		return nil
	}
}

// checkExposure exists because the API can acknowledge incidents, and so release jobs.
func (o *options) checkExposure() error {
	address, err := net.ResolveTCPAddr("tcp", cmp.Or(o.listen, defaultAPIAddress))
	if err != nil {
		return fmt.Errorf("listen must be host:port: %w", err)
	}
	if !address.IP.IsLoopback() && o.token == "" {
		return fmt.Errorf("listen is %s, which other machines can reach: set TIDEMARK_API_TOKEN too", o.listen)
	}
	return nil
}

// serve runs work with logs, metrics and health endpoints.
func (o *options) serve(ctx context.Context, defaultAddress string, work func(*run.Telemetry) error) error {
	log, err := run.NewLogger(o.logLevel, o.logFormat)
	if err != nil {
		return err
	}
	var certificates []tls.Certificate
	scheme := "http://"
	if o.tlsCert != "" || o.tlsKey != "" {
		certificate, err := tls.LoadX509KeyPair(o.tlsCert, o.tlsKey)
		if err != nil {
			return fmt.Errorf("tls-cert and tls-key must name a certificate and its key: %w", err)
		}
		certificates, scheme = append(certificates, certificate), "https://"
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", cmp.Or(o.listen, defaultAddress))
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	telemetry := run.NewTelemetry(log)
	if o.pprof {
		telemetry.EnableProfiling()
	}
	defer telemetry.Serve(listener, certificates)()
	o.ownURL = scheme + listener.Addr().String()
	log.Info("listening", zap.String("url", o.ownURL))
	if err := work(telemetry); err != nil && (ctx.Err() == nil || !errors.Is(err, context.Canceled)) {
		return err
	}
	log.Info("stopped")
	return nil
}
