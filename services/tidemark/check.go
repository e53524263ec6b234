package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.uber.org/zap"

	"github.com/tidemark-cdc/tidemark/services/capture"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/clickhouse"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/kafka"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/run"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/store/history"
	"github.com/tidemark-cdc/tidemark/services/internal/store/mirror"
)

func newCheckCommand(o *options) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "check",
		Short:   "List every problem of the sources, Kafka and ClickHouse with its fix, and the topics and ACLs to request",
		Example: "  tidemark check --source mysql://cdc:password@db:3306 --include 'shop.*' --kafka kafka:9092",
		Args:    noArguments,
		RunE: func(cmd *cobra.Command, _ []string) error {
			report, err := o.check(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(report)
			} else {
				err = report.print(cmd.OutOrStdout())
			}
			if err == nil && !report.OK {
				return errReported
			}
			return err
		},
	}
	o.attach(cmd, captureFlags, clickHouseFlags, loaderFlags, qualityFlags, notifyFlags, commonFlags, dataDirFlags)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the report as JSON")
	return cmd
}

type checkReport struct {
	OK     bool          `json:"ok"`
	Parts  []checkedPart `json:"parts"`
	Topics []kafka.Spec  `json:"topics"`
	ACLs   []kafka.ACL   `json:"acls"`
}

type checkedPart struct {
	Name string `json:"name"`
	// Checked is false for a server that is not set.
	Checked  bool         `json:"checked"`
	Detail   string       `json:"detail"`
	Findings run.Findings `json:"findings"`
	// Cascades are a source's foreign keys that reach captured tables.
	Cascades []ingest.CascadingKey `json:"cascading_keys,omitempty"`
}

func (o *options) check(ctx context.Context) (*checkReport, error) {
	if err := o.useEmbedded(); err != nil {
		return nil, err
	}
	captureCfg, err := o.captureConfig()
	if err != nil {
		return nil, err
	}
	loaderCfg, err := o.loaderConfig()
	if err != nil {
		return nil, err
	}
	qualityCfg, err := o.qualityConfig()
	if err != nil {
		return nil, err
	}
	notifyCfg, err := o.notifyConfig()
	if err != nil {
		return nil, err
	}
	if len(captureCfg.Sources)+len(notifyCfg.Subscriptions) == 0 && len(o.kafka) == 0 && o.clickhouse == "" {
		return nil, errNoSource
	}
	report := &checkReport{Topics: append([]kafka.Spec{}, notifyCfg.Topics()...), ACLs: slices.Concat(captureCfg.ACLs(), loaderCfg.ACLs(), qualityCfg.ACLs(), notifyCfg.ACLs())}
	var store checkedPart
	var wait sync.WaitGroup
	wait.Go(func() { store = checkClickHouse(ctx, loaderCfg.ClickHouse, len(loaderCfg.Mirror.Patterns) > 0) })
	report.checkCapture(ctx, &captureCfg)
	wait.Wait()
	report.Parts, report.OK = append(report.Parts, store), true
	for _, s := range notifyCfg.Subscriptions {
		report.Parts = append(report.Parts, checkedPart{Name: "Subscription " + s.Name, Checked: true, Detail: s.Receiver(), Findings: s.Check()})
	}
	for i := range report.Parts {
		part := &report.Parts[i]
		report.OK = report.OK && part.Findings.Err() == nil
		part.Findings = append(run.Findings{}, part.Findings...) // a list in JSON, never null
	}
	return report, ctx.Err()
}

const notSet = "not set, so not checked; `tidemark up` would embed one"

func (r *checkReport) checkCapture(ctx context.Context, cfg *capture.Config) {
	brokers := checkedPart{Name: "Kafka", Detail: notSet}
	var client *kgo.Client
	if len(cfg.Kafka.Brokers) > 0 {
		brokers.Checked, brokers.Detail = true, strings.Join(cfg.Kafka.Brokers, ",")
		var err error
		if client, err = kafka.Connect(ctx, cfg.Kafka, zap.NewNop()); err == nil {
			defer client.Close()
		}
		brokers.Findings.Add(err)
	}
	sources := make([]capture.SourceReport, len(cfg.Sources))
	var wait sync.WaitGroup
	for i, source := range cfg.Sources {
		wait.Go(func() { sources[i] = capture.CheckSource(ctx, cfg, source, client) })
	}
	wait.Wait()
	for i, found := range sources {
		part := checkedPart{"Source " + cfg.Sources[i].Name, true, strings.Join(cfg.Sources[i].MySQL.Addresses, ","), found.Findings, found.Cascades}
		if found.Product != "" {
			part.Detail = fmt.Sprintf("%s, %s, tables selected: %d", found.Address, found.Product, found.Tables)
		}
		r.Parts, r.Topics = append(r.Parts, part), append(r.Topics, found.Topics...)
	}
	slices.SortFunc(r.Topics, func(a, b kafka.Spec) int { return strings.Compare(a.Name, b.Name) })
	r.Topics = slices.CompactFunc(r.Topics, func(a, b kafka.Spec) bool { return a.Name == b.Name })
	if client != nil {
		brokers.Findings = capture.CheckTopics(ctx, client, r.Topics)
	}
	r.Parts = append(r.Parts, brokers)
	if registry := cfg.Formats.Registry; registry != nil {
		part := checkedPart{Name: "Schema registry", Checked: true, Detail: registry.Address}
		part.Findings.Add(registry.Ping(ctx))
		r.Parts = append(r.Parts, part)
	}
}

func checkClickHouse(ctx context.Context, cfg clickhouse.Config, mirrors bool) checkedPart {
	if cfg.Address == "" {
		return checkedPart{Name: "ClickHouse", Detail: notSet}
	}
	part := checkedPart{Name: "ClickHouse", Checked: true, Detail: cfg.Address}
	store, err := history.Open(ctx, cfg)
	if err != nil {
		part.Findings.Add(err)
		return part
	}
	defer store.Close()
	var version string
	if version, part.Findings = store.Check(ctx); mirrors && version != "" {
		part.Findings = append(part.Findings, mirror.Check(ctx, cfg)...)
	}
	part.Detail += fmt.Sprintf(", version %s, database %s", version, cfg.Database)
	return part
}
