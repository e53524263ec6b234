package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/services/internal/proof/verify"
	"github.com/tidemark-cdc/tidemark/services/internal/store/journal"
	"github.com/tidemark-cdc/tidemark/services/quality"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

const (
	defaultMaxKeys = 100
	mostKeys       = 100_000
	// defaultVerifyRate is gentle, as nobody is watching a scheduled run.
	defaultVerifyRate = 50_000
)

func newVerifyCommand(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify TABLE...",
		Short: "Compare MySQL with the mirror: exit with 0 if equal, 1 if not, and 2 if that cannot be told",
		Example: "  tidemark verify shop.orders --source mysql://cdc:password@db:3306\n" +
			"  tidemark verify 'shop.*' --config tidemark.yaml --rate 20000 --repair",
	}
	f := cmd.Flags()
	var cfg verify.Config
	f.BoolVar(&cfg.Repair, "repair", false, "have capture publish again what differs, then compare again")
	f.Uint32Var(&cfg.RowsPerSecond, "rate", 0, "the most `rows` to read from MySQL in a second (default no limit)")
	f.IntVar(&cfg.MaxKeys, "max-keys", defaultMaxKeys, "`number` of differing rows to list for each shard; all are counted and repaired")
	f.DurationVar(&cfg.Wait, "wait", verify.DefaultWait, "how long to wait for the mirror to catch up, or for capture to answer")
	asJSON := f.Bool("json", false, "print the report as JSON")
	f.AddFlag(o.groups[captureFlags].Lookup("source"))
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("name the tables, as in shop.orders or 'shop.*'")
		}
		named, err := change.ParseFilter(args, nil, false)
		if err = cmp.Or(err, o.completeVerify(&cfg)); err != nil {
			return err
		}
		progress := newProgressLine(os.Stderr)
		cfg.Progress = func(p verify.Progress) { progress.show(func(time.Duration) string { return progressOfVerify(p) }) }
		report, err := verify.Run(cmd.Context(), cfg, named.Include)
		if progress.erase(); cmd.Context().Err() != nil {
			return errors.New("interrupted")
		} else if err != nil {
			return err
		}
		if err := printVerified(cmd.OutOrStdout(), report, *asJSON); err != nil {
			return err
		}
		tellQuality(cmd.Context(), cfg, report, named.Include)
		switch report.Verdict {
		case verify.Different:
			return errReported
		case verify.Unknown:
			return errCannotTell
		default:
			return nil
		}
	}
	return o.attach(cmd, clickHouseFlags, commonFlags, dataDirFlags)
}

// errCannotTell is errReported with the exit code 2.
var errCannotTell = fmt.Errorf("cannot tell: %w", errReported)

func (o *options) completeVerify(cfg *verify.Config) (err error) {
	if err := o.useEmbedded(); err != nil {
		return err
	}
	if cfg.Sources, err = o.sourceConfigs(true); err != nil {
		return err
	}
	servers, err := o.loaderConfig()
	cfg.Kafka, cfg.ClickHouse = servers.Kafka, servers.ClickHouse
	switch {
	case err != nil:
		return err
	case cfg.MaxKeys < 0 || cfg.MaxKeys > mostKeys:
		return fmt.Errorf("max-keys is %d and must be from 0 to %d", cfg.MaxKeys, mostKeys)
	case cfg.Wait < time.Second:
		return fmt.Errorf("wait is %s and must be at least 1s", cfg.Wait)
	case len(cfg.Sources) == 0:
		return fmt.Errorf("verify reads MySQL itself, and %w, or the --config that capture has", errNoSource)
	case o.clickhouse == "":
		return errNoClickHouse
	case cfg.Repair && len(o.kafka) == 0:
		return fmt.Errorf("a repair goes through capture, and %w", errNoKafka)
	default:
		return nil
	}
}

// tellQuality records the whole tables that are equal, which resolves their incidents.
// An account that can only read still gets its answer.
func tellQuality(ctx context.Context, cfg verify.Config, report *verify.Report, named []change.Pattern) {
	j, err := journal.Open(ctx, cfg.ClickHouse)
	if err != nil {
		return
	}
	defer j.Close()
	for _, v := range report.ByTable() {
		name := change.Name{Database: v.GetDatabase(), Table: v.GetTable()}
		if verify.Verdict(v.GetVerdict()).Clean() && slices.ContainsFunc(named, func(p change.Pattern) bool { return p.Match(name) }) && j.SaveVerification(ctx, v) != nil {
			return
		}
	}
}

// verifySchedule reads quality's settings for verifying by itself.
func (o *options) verifySchedule() (s quality.VerifySchedule, err error) {
	for _, rule := range o.verifyRules {
		text, period, _ := strings.Cut(rule, "=")
		var every settings.Duration
		pattern, err := change.ParsePattern(text, false)
		if err = cmp.Or(err, every.Set(period)); err != nil {
			return s, fmt.Errorf("verify %q must be pattern=duration, as in 'shop.*=24h': %w", rule, err)
		}
		s.Rules = append(s.Rules, quality.VerifyRule{Pattern: pattern, Every: time.Duration(every)})
	}
	if s.RowsPerSecond = o.verifyRate; len(s.Rules) == 0 {
		return s, nil
	}
	if s.Sources, err = o.sourceConfigs(true); err == nil && len(s.Sources) == 0 {
		err = fmt.Errorf("the setting verify has quality read MySQL, and %w", errNoSource)
	}
	return s, err
}
