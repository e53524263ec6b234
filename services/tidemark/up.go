package main

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/embedded"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/loader"
	"github.com/tidemark-cdc/tidemark/services/notify"
	"github.com/tidemark-cdc/tidemark/services/quality"
)

func newUpCommand(o *options) *cobra.Command {
	return o.attach(&cobra.Command{
		Use:     "up",
		Short:   "Run the whole pipeline in one process, embedding Kafka and ClickHouse unless they are given",
		Example: "  tidemark up --source mysql://cdc:password@db:3306 --include 'shop.*'",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			p := &wholePipeline{dataDir: o.dataDir}
			if p.capture, err = o.captureConfig(); err != nil {
				return err
			}
			if p.loader, err = o.loaderConfig(); err != nil {
				return err
			}
			if p.quality, err = o.qualityConfig(); err != nil {
				return err
			}
			if p.notify, err = o.notifyConfig(); err != nil {
				return err
			}
			if err := o.checkExposure(); err != nil {
				return err
			}
			if len(p.capture.Sources) == 0 {
				return errNoSource
			}
			return o.serve(cmd.Context(), defaultAPIAddress, func(t *run.Telemetry) error { return p.run(cmd.Context(), t, o.ownURL) })
		},
	}, captureFlags, clickHouseFlags, loaderFlags, qualityFlags, notifyFlags, commonFlags, dataDirFlags, serviceFlags)
}

// wholePipeline is every service in one process.
type wholePipeline struct {
	capture capture.Config
	loader  loader.Config
	quality quality.Config
	notify  notify.Config
	dataDir string
}

func (p *wholePipeline) run(ctx context.Context, telemetry *run.Telemetry, ownURL string) (err error) {
	log := telemetry.Log.Named("embedded")
	local := endpoints{Namespace: string(p.capture.Kafka.Namespace), Quality: ownURL}
	var engine *embedded.ClickHouse
	var engineDone <-chan struct{}
	if p.loader.ClickHouse.Address == "" {
		if engine, p.loader.ClickHouse, err = startEngine(ctx, p.dataDir, log); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, engine.Close()) }()
		local.ClickHouse, engineDone = engine.URL(embeddedDatabase), engine.Done()
		log.Info("query history with: " + curlExample(p.dataDir))
	}
	if len(p.capture.Kafka.Brokers) == 0 {
		var broker *embedded.Kafka
		if broker, err = embedded.StartKafka(ctx, filepath.Join(p.dataDir, "kafka"), log); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, broker.Close()) }()
		local.Kafka = broker.Addr
		p.capture.Kafka.Brokers, p.loader.Kafka.Brokers = []string{broker.Addr}, []string{broker.Addr}
		log.Info("watch changes with: tidemark tail --data-dir "+p.dataDir, zap.String("kafka", broker.Addr))
	}
	if local.Kafka != "" || local.ClickHouse != "" {
		withdraw, err := local.publish(p.dataDir)
		if err != nil {
			return err
		}
		defer withdraw()
	}
	return p.runServices(ctx, telemetry, engineDone)
}

func (p *wholePipeline) runServices(ctx context.Context, telemetry *run.Telemetry, engineDone <-chan struct{}) error {
	p.quality.Kafka, p.quality.ClickHouse = p.loader.Kafka, p.loader.ClickHouse
	group, ctx := errgroup.WithContext(ctx)
	// New subscriptions begin before capture does, and so get its first changes.
	if p.notify.Kafka = p.loader.Kafka; len(p.notify.Subscriptions) > 0 {
		service, err := notify.Start(ctx, p.notify, telemetry)
		if err != nil {
			return err
		}
		group.Go(func() error { service.Run(ctx); return nil })
	}
	group.Go(func() error { return capture.Run(ctx, p.capture, telemetry) })
	group.Go(func() error { return loader.Run(ctx, p.loader, telemetry) })
	group.Go(func() error { return quality.Run(ctx, p.quality, telemetry) })
	group.Go(func() error {
		select {
		case <-engineDone:
			return errEngineExited
		case <-ctx.Done():
			return nil
		}
	})
	return group.Wait()
}
