package main

import (
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.uber.org/zap/zapcore"

	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// options holds every setting. One file and one environment serve all commands,
// so each command accepts all settings there, and shows its own as flags.
type options struct {
	source  sourceOptions
	sources []*sourceOptions

	kafka     settings.List
	namespace string

	partitions     int32
	topicRetention settings.Duration
	topicNames     settings.List
	compression    string
	formats        formatOptions

	clickhouse, clickhousePassword string
	retention, recompressAfter     settings.Duration
	tableRetention                 settings.List

	mirror                              settings.List
	changesRetention, versionsRetention settings.Duration
	aggregates                          []*aggregateOptions

	groupNames, businessTimes  settings.List
	autoRepair, autoHeal       bool
	verifyRules                settings.List
	verifyRate                 uint32
	maxDelay                   settings.Duration
	recheckShare               float64
	webhook, token, qualityURL string

	subscription  subscriptionOptions
	subscriptions []*subscriptionOptions

	tlsCert, tlsKey            string
	dataDir, listen, logFormat string
	logLevel                   zapcore.Level
	pprof                      bool

	// ownURL is where this process listens, once it does.
	ownURL string
	groups map[group]*pflag.FlagSet
}

type sourceOptions struct {
	name, url, password, start, schema                string
	include, exclude, shards                          settings.List
	archive, acceptGaps                               settings.List
	abandonEpoch                                      uint64
	columns                                           columnOptions
	snapshotParallel, snapshotRate, snapshotChunkRows uint32
}

// group is a set of flags that commands take together.
type group int

const (
	commonFlags group = iota
	captureFlags
	clickHouseFlags
	loaderFlags
	qualityFlags
	notifyFlags
	clientFlags
	serviceFlags
	dataDirFlags
	secretSettings // never flags, which other users of the machine can see
)

func newOptions() *options {
	o := &options{groups: map[group]*pflag.FlagSet{}, topicRetention: settings.Duration(7 * 24 * time.Hour), maxDelay: settings.Duration(5 * time.Minute)}
	add := func(g group) *pflag.FlagSet {
		o.groups[g] = pflag.NewFlagSet("", pflag.ContinueOnError)
		o.groups[g].SortFlags = false
		return o.groups[g]
	}
	f := add(commonFlags)
	f.String(settings.FileFlag, "", "YAML `file` of settings; flags and TIDEMARK_* variables override it")
	f.Var(&o.kafka, "kafka", "Kafka brokers, as `host:port`,...")
	f.StringVar(&o.namespace, "namespace", string(topic.DefaultNamespace), "`prefix` of every topic, group and transactional id")

	f = add(captureFlags)
	f.StringVar(&o.source.url, "source", "", "MySQL `URL`: mysql://user:password@host:3306, with more hosts after commas for failover")
	o.source.addSelection(f, "snapshot")
	f.Int32Var(&o.partitions, "partitions", 4, "`number` of partitions of a new data topic")
	f.Var(&o.topicRetention, "topic-retention", "how long a new topic keeps records")
	f.Var(&o.topicNames, "topic-name", "another name for a database in its topics, as `database=name`")
	f.StringVar(&o.compression, "compression", "snappy", "`codec` of Kafka batches: snappy, lz4, zstd or none")
	o.formats.addFlags(f)

	add(clickHouseFlags).StringVar(&o.clickhouse, "clickhouse", "", "ClickHouse `URL`: clickhouse://user:password@host:9000/tidemark")

	f = add(loaderFlags)
	f.Var(&o.retention, "retention", "how long history keeps a row (at first 30d; then as last set)")
	f.Var(&o.tableRetention, "table-retention", "retention of some tables, as `pattern=duration`, or none")
	f.Var(&o.recompressAfter, "recompress-after", "when history compresses rows harder (at first 1d; then as last set)")
	f.Var(&o.mirror, "mirror", "`pattern` of logical tables to keep typed copies of, such as 'shop.*'")
	f.Var(&o.changesRetention, "changes-retention", "how long a mirror keeps its changelog (at first 30d; then as last set)")
	f.Var(&o.versionsRetention, "versions-retention", "how long a mirror keeps a row's past versions (at first 30d; then as last set)")

	f = add(qualityFlags)
	f.BoolVar(&o.autoRepair, "auto-repair", true, "reload rows that are missing from history, and mend mirrors that are found to differ")
	f.BoolVar(&o.autoHeal, "auto-heal", true, "read tables again after changes that MySQL did not log, or logged in part")
	f.Var(&o.verifyRules, "verify", "compare mirrors with MySQL on schedule, as `pattern=duration`, such as 'shop.*=24h'")
	f.Uint32Var(&o.verifyRate, "verify-rate", defaultVerifyRate, "the most `rows` that this reads from MySQL in a second, or 0 for no limit")
	f.Var(&o.businessTimes, "business-time", "a `rule` for late rows, such as 'shop.orders=created_at 10m Asia/Shanghai'")
	f.Var(&o.groupNames, "group", "consumer `group` to show in the status and the metrics")
	f.Var(&o.maxDelay, "max-delay", "how far a stage may lag before that is an incident")
	f.Float64Var(&o.recheckShare, "recheck-share", 0.02, "the `part` of the time spent checking old ranges again")

	add(clientFlags).StringVar(&o.qualityURL, "quality", "", "`URL` of the quality service (default that of a running up, or "+defaultQualityURL+")")
	add(dataDirFlags).StringVar(&o.dataDir, "data-dir", "tidemark-data", "`folder` of the servers that tidemark up embeds")

	f = add(serviceFlags)
	f.StringVar(&o.listen, "listen", "", "`address` of health, metrics and the API (default 127.0.0.1:8080 for up and quality, 8081 for capture, 8082 for loader, 8083 for notify)")
	f.StringVar(&o.tlsCert, "tls-cert", "", "PEM `file` of the listener's certificate")
	f.StringVar(&o.tlsKey, "tls-key", "", "PEM `file` of its key")
	f.TextVar(&o.logLevel, "log-level", zapcore.InfoLevel, "`level`: debug, info, warn or error")
	f.StringVar(&o.logFormat, "log-format", "text", "`format`: text or json")
	f.BoolVar(&o.pprof, "pprof", false, "serve Go's profiles under /debug/pprof")

	f = add(secretSettings)
	f.StringVar(&o.source.password, "source-password", "", "")
	f.StringVar(&o.source.columns.key, "hash-key", "", "")
	f.StringVar(&o.clickhousePassword, "clickhouse-password", "", "")
	f.StringVar(&o.formats.registryPassword, "schema-registry-password", "", "")
	f.StringVar(&o.token, "api-token", "", "")
	f.StringVar(&o.webhook, "webhook", "", "")
	o.subscription.addFlags(add(notifyFlags), f, notifyPrefix, "main")
	return o
}

func (s *sourceOptions) addSelection(f *pflag.FlagSet, start string) {
	f.Var(&s.include, "include", "`pattern` of tables to capture, such as 'shop.*' (default all)")
	f.Var(&s.exclude, "exclude", "`pattern` of tables to leave out")
	f.Var(&s.shards, "shards", "`rule` that gives shards one name: auto, or as in 'shop*.orders_*=shop.orders' (default off)")
	s.columns.addFlags(f)
	f.StringVar(&s.start, "start", start, "`where` the first start begins: snapshot, or in the log at earliest, latest, file:position, a time, after a GTID set, or where Canal stopped with canal:meta.dat")
	f.Uint32Var(&s.snapshotParallel, "snapshot-parallel", 0, fmt.Sprintf("`number` of tables and of chunks that snapshots read from a server at once (default %d)", defaultSnapshotParallel))
	f.Uint32Var(&s.snapshotRate, "snapshot-rate", 0, "the most `rows` that snapshots read from a server in a second (default no limit)")
	f.Uint32Var(&s.snapshotChunkRows, "snapshot-chunk-rows", 0, "the most `rows` that one SELECT reads (default some thousands)")
	f.StringVar(&s.schema, "schema", "", "`file` of CREATE TABLE statements as they were where capture stands, if it asks for one")
	f.Var(&s.archive, "archive", "`folder` or file with copies of binary logs that the server no longer has")
	f.Var(&s.acceptGaps, "accept-gap", "record a gap at the `place` that a stop names, and go on")
	f.Uint64Var(&s.abandonEpoch, "abandon-epoch", 0, "give up the stopped stream with this `epoch`: record a gap, and go on from the end of the log")
}

// nextSource returns the settings of one more entry of the file's sources.
func (o *options) nextSource() *pflag.FlagSet {
	s, f := new(sourceOptions), pflag.NewFlagSet("", pflag.ContinueOnError)
	o.sources = append(o.sources, s)
	f.StringVar(&s.name, "name", "", "")
	f.StringVar(&s.url, "url", "", "")
	f.StringVar(&s.password, "password", "", "")
	s.addSelection(f, "")
	return f
}

// attach gives a command its flags, and has the settings loaded before it runs.
func (o *options) attach(cmd *cobra.Command, groups ...group) *cobra.Command {
	cmd.Flags().SortFlags = false
	for _, g := range groups {
		cmd.Flags().AddFlagSet(o.groups[g])
	}
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if err := o.checkNotifyFlags(); err != nil {
			return err
		}
		all := pflag.NewFlagSet("", pflag.ContinueOnError)
		for _, flags := range o.groups {
			all.AddFlagSet(flags)
		}
		return settings.Load(all, settings.Blocks{"sources": o.nextSource, "aggregates": o.nextAggregate, "subscriptions": o.nextSubscription}, os.Environ())
	}
	return cmd
}
