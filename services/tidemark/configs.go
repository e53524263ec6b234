package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka/produce"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/webhook"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
	"github.com/tidemark-cdc/tidemark/services/loader"
	"github.com/tidemark-cdc/tidemark/services/quality"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

const (
	maxPartitions           = 10_000
	defaultSnapshotParallel = 2
	maxSnapshotParallel     = 32
)

var (
	errNoSource     = errors.New("no source is set: give --source mysql://user:password@host:3306")
	errNoKafka      = errors.New("no Kafka is set: give --kafka host:9092, or use `tidemark up` for an embedded one")
	errNoClickHouse = errors.New("no ClickHouse is set: give --clickhouse clickhouse://user:password@host:9000/tidemark, or use `tidemark up` for an embedded one")
)

// The functions here check the settings and turn them into each package's
// Config. Servers that are not set stay empty, for the command to deal with.

func (o *options) kafkaConfig() (kafka.Config, error) {
	cfg := kafka.Config{Brokers: o.kafka, Namespace: topic.Namespace(o.namespace)}
	if slices.ContainsFunc(o.kafka, func(broker string) bool { return strings.ContainsAny(broker, "/@ ") }) {
		return cfg, errors.New("kafka must list brokers as host:port, separated by commas")
	}
	if err := cfg.Namespace.Check(); err != nil {
		return cfg, fmt.Errorf("namespace %w", err)
	}
	return cfg, nil
}

func (o *options) captureConfig() (cfg capture.Config, err error) {
	cfg = capture.Config{Partitions: o.partitions, Retention: time.Duration(o.topicRetention), TopicNames: map[string]string{}}
	if cfg.Kafka, err = o.kafkaConfig(); err != nil {
		return cfg, err
	}
	if cfg.Compression, err = produce.ParseCodec(o.compression); err != nil {
		return cfg, err
	}
	if cfg.Formats, err = o.formats.config(); err != nil {
		return cfg, err
	}
	if o.partitions < 1 || o.partitions > maxPartitions {
		return cfg, fmt.Errorf("partitions is %d and must be from 1 to %d", o.partitions, maxPartitions)
	}
	for _, pair := range o.topicNames {
		database, name, _ := strings.Cut(pair, "=")
		if err := topic.CheckName(name); err != nil {
			return cfg, fmt.Errorf("topic-name %q must be database=name, where the name %w", pair, err)
		}
		cfg.TopicNames[database] = name
	}
	cfg.Sources, err = o.sourceConfigs(true)
	for _, source := range cfg.Sources {
		err = cmp.Or(err, source.Columns.CheckKey())
	}
	return cfg, err
}

// sourceConfigs leaves the servers out unless they are to be connected to.
func (o *options) sourceConfigs(connect bool) ([]ingest.Config, error) {
	sources := o.sources
	if o.source.url != "" {
		if len(sources) > 0 {
			return nil, errors.New("both source and sources are set: move the one into the file's list")
		}
		sources = []*sourceOptions{{name: "main", url: o.source.url, password: o.source.password}}
	}
	if len(sources) > 1 && (o.source.schema != "" || len(o.source.archive)+len(o.source.acceptGaps) > 0) {
		return nil, errors.New("schema, archive and accept-gap each concern one server: with several sources, put them in that source's entry in the file")
	}
	var configs []ingest.Config
	for _, s := range sources {
		if err := topic.CheckName(s.name); err != nil {
			return nil, fmt.Errorf("the name of a source %w", err)
		}
		if slices.ContainsFunc(configs, func(c ingest.Config) bool { return c.Name == s.name }) {
			return nil, fmt.Errorf("two sources are named %s", s.name)
		}
		cfg, err := s.config(&o.source, connect)
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", s.name, err)
		}
		configs = append(configs, cfg)
	}
	if len(configs) > 1 {
		o.source.columns.share(configs)
	}
	return configs, nil
}

// config takes from shared what the source does not set. Exclusions add up.
func (s *sourceOptions) config(shared *sourceOptions, connect bool) (cfg ingest.Config, err error) {
	cfg = ingest.Config{
		Name: s.name, Include: either(s.include, shared.include), Exclude: slices.Concat(shared.exclude, s.exclude), Shards: either(s.shards, shared.shards),
		Schema: cmp.Or(s.schema, shared.schema), Archive: either(s.archive, shared.archive),
		AcceptGaps: slices.Concat(shared.acceptGaps, s.acceptGaps), AbandonEpoch: cmp.Or(s.abandonEpoch, shared.abandonEpoch),
	}
	if cfg.MySQL, err = mysql.ParseURL(s.url, s.password); err != nil && connect {
		return cfg, fmt.Errorf("the URL %w", err)
	}
	if cfg.Start, err = ingest.ParseStart(cmp.Or(s.start, shared.start)); err != nil {
		return cfg, err
	}
	cfg.Snapshots = ingest.SnapshotConfig{
		Parallel:      int(cmp.Or(s.snapshotParallel, shared.snapshotParallel, defaultSnapshotParallel)),
		RowsPerSecond: cmp.Or(s.snapshotRate, shared.snapshotRate), ChunkRows: cmp.Or(s.snapshotChunkRows, shared.snapshotChunkRows),
	}
	if cfg.Snapshots.Parallel > maxSnapshotParallel {
		return cfg, fmt.Errorf("snapshot-parallel is %d and must be from 1 to %d", cfg.Snapshots.Parallel, maxSnapshotParallel)
	}
	if cfg.Columns, err = s.columns.config(&shared.columns); err != nil {
		return cfg, err
	}
	for _, gap := range cfg.AcceptGaps {
		if err := ingest.CheckGap(gap); err != nil {
			return cfg, err
		}
	}
	_, err = ingest.ParseFilter(cfg.Include, cfg.Exclude, cfg.Shards, false)
	return cfg, err
}

func either(own, shared settings.List) []string {
	if len(own) > 0 {
		return own
	}
	return shared
}

func (o *options) loaderConfig() (cfg loader.Config, err error) {
	if cfg.Kafka, err = o.kafkaConfig(); err != nil {
		return cfg, err
	}
	if o.clickhouse != "" {
		if cfg.ClickHouse, err = clickhouse.ParseURL(o.clickhouse, o.clickhousePassword); err != nil {
			return cfg, fmt.Errorf("the URL of clickhouse %w", err)
		}
	}
	cfg.Mirror = mirror.Config{Patterns: o.mirror, KeepChanges: time.Duration(o.changesRetention), KeepVersions: time.Duration(o.versionsRetention)}
	if _, err := change.ParseFilter(o.mirror, nil, false); err != nil {
		return cfg, fmt.Errorf("mirror: %w", err)
	}
	if err := o.addAggregates(&cfg); err != nil {
		return cfg, err
	}
	cfg.Retention = history.Retention{Keep: time.Duration(o.retention), RecompressAfter: time.Duration(o.recompressAfter)}
	if o.tableRetention.String() == "none" {
		cfg.Retention.Tables = []history.TableRetention{}
		return cfg, nil
	}
	for _, pair := range o.tableRetention {
		pattern, text, _ := strings.Cut(pair, "=")
		var keep settings.Duration
		_, err := change.ParsePattern(pattern, false)
		if err = cmp.Or(err, keep.Set(text)); err != nil {
			return cfg, fmt.Errorf("table-retention %q must be pattern=duration: %w", pair, err)
		}
		cfg.Retention.Tables = append(cfg.Retention.Tables, history.TableRetention{Pattern: pattern, Keep: time.Duration(keep)})
	}
	return cfg, nil
}

func (o *options) qualityConfig() (quality.Config, error) {
	cfg := quality.Config{
		Sources: map[string]change.Filter{}, Groups: slices.Compact(slices.Sorted(slices.Values(o.groupNames))), AutoRepair: o.autoRepair, AutoHeal: o.autoHeal,
		MaxDelay: time.Duration(o.maxDelay), RecheckShare: o.recheckShare, Token: o.token,
	}
	servers, err := o.loaderConfig()
	if err != nil {
		return cfg, err
	}
	cfg.Kafka, cfg.ClickHouse = servers.Kafka, servers.ClickHouse
	if cfg.Verify, err = o.verifySchedule(); err != nil {
		return cfg, err
	}
	sources, err := o.sourceConfigs(false)
	if err != nil {
		return cfg, err
	}
	for _, s := range sources { // until a source reports, its case may or may not matter
		wide, includeErr := ingest.ParseFilter(s.Include, nil, s.Shards, true)
		narrow, excludeErr := change.ParseFilter(nil, s.Exclude, false)
		if err := cmp.Or(includeErr, excludeErr); err != nil {
			return cfg, err
		}
		cfg.Sources[s.Name] = change.Filter{Include: wide.Include, Exclude: narrow.Exclude, Shards: wide.Shards}
	}
	for _, text := range o.businessTimes {
		rule, err := quality.ParseBusinessTime(text, func(text string) (time.Duration, error) {
			var window settings.Duration
			err := window.Set(text)
			return time.Duration(window), err
		})
		if err != nil {
			return cfg, fmt.Errorf("business-time: %w", err)
		}
		cfg.BusinessTimes = append(cfg.BusinessTimes, rule)
	}
	if !(o.recheckShare >= 0 && o.recheckShare <= 1) {
		return cfg, fmt.Errorf("recheck-share is %v and must be from 0 to 1", o.recheckShare)
	}
	if o.webhook != "" {
		if cfg.Webhook, err = webhook.ParseURL(o.webhook); err != nil {
			return cfg, fmt.Errorf("webhook %w", err)
		}
	}
	return cfg, nil
}

func isWebURL(text string) bool {
	_, err := webhook.ParseURL(text)
	return err == nil
}
