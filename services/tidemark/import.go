package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tidemark-cdc/tidemark/sdk/change"
	"github.com/tidemark-cdc/tidemark/sdk/topic"
	"github.com/tidemark-cdc/tidemark/services/importer"
	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// importCommand has the flags that only import takes.
type importCommand struct {
	*options

	name, schema, schemaAsOf, until, query string
	skipOverlap, keepServing, json         bool
}

func newImportCommand(o *options) *cobra.Command {
	c := &importCommand{options: o}
	cmd := &cobra.Command{
		Use:   "import FILE|FOLDER...",
		Short: "Read binlog files, also .gz and .zst, into history, embedding ClickHouse unless it is given",
		Example: "  tidemark import /backup/binlogs --query 'SELECT table, op, count() FROM history GROUP BY ALL'\n" +
			"  tidemark import /backup/binlogs --schema schema.sql --schema-as-of end --serve",
		RunE: func(cmd *cobra.Command, paths []string) error { return c.run(cmd.Context(), paths, cmd.OutOrStdout()) },
	}
	f := cmd.Flags()
	f.StringVar(&c.name, "name", "import", "the `source` under which history has these files")
	for _, shared := range slices.Concat([]string{"include", "exclude", "shards"}, columnFlags) {
		f.AddFlag(o.groups[captureFlags].Lookup(shared))
	}
	f.StringVar(&c.schema, "schema", "", "`file` of CREATE statements, for binlogs without column names")
	f.StringVar(&c.schemaAsOf, "schema-as-of", "start", "`when` that schema held: at the start or the end of the files")
	f.StringVar(&o.source.url, "source", "", "`URL` of the MySQL that wrote the files, to read the schema from instead")
	f.StringVar(&c.until, "until", "", "stop after the last transaction at or before this RFC 3339 `time`")
	f.BoolVar(&c.skipOverlap, "skip-overlap", false, "leave out changes that history has from other files or sources, instead of stopping")
	f.StringVar(&c.query, "query", "", "run this `SQL` afterwards, and print its result")
	f.BoolVar(&c.keepServing, "serve", false, "keep the embedded ClickHouse running afterwards")
	f.BoolVar(&c.json, "json", false, "print the summary and the query's rows as JSON")
	f.AddFlag(o.groups[commonFlags].Lookup(settings.FileFlag))
	return o.attach(cmd, clickHouseFlags, dataDirFlags)
}

func (c *importCommand) run(ctx context.Context, paths []string, out io.Writer) (err error) {
	started := time.Now()
	cfg, err := c.config(paths)
	if err != nil {
		return err
	}
	server, err := c.openServer(ctx, len(paths) > 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.close()) }()

	progress := newImportProgress(os.Stderr)
	summary := importSummary{Source: cfg.Name, Files: []importer.FileReport{}}
	cfg.ClickHouse, cfg.OwnServer, cfg.OnProgress = server.Config, server.engine != nil, progress.update
	cfg.OnFile = func(file importer.FileReport) {
		summary.add(file)
		progress.fileDone(file)
	}
	err = importer.Run(ctx, cfg)
	progress.erase()
	if err != nil {
		return err
	}
	summary.Seconds = time.Since(started).Seconds()
	if err := c.print(ctx, out, &summary, server); err != nil || !c.keepServing {
		return err
	}
	return server.serve(ctx)
}

// config checks the flags and the files' heads, before anything is started or written.
func (c *importCommand) config(paths []string) (cfg importer.Config, err error) {
	cfg.SkipOverlap = c.skipOverlap
	cfg.FilesConfig = ingest.FilesConfig{
		Name: c.name, Include: c.source.include, Exclude: c.source.exclude, Shards: c.source.shards, Schema: c.schema, SchemaAtEnd: c.schemaAsOf == "end",
	}
	if err := c.checkFlags(paths); err != nil {
		return cfg, err
	}
	if cfg.Columns, err = c.importColumns(); err != nil {
		return cfg, err
	}
	if c.until != "" {
		if cfg.Until, err = change.ParseMicros(c.until); err != nil {
			return cfg, fmt.Errorf("until: %w", err)
		}
	}
	if c.source.url != "" && c.schema == "" {
		server, err := mysql.ParseURL(c.source.url, c.source.password)
		if err != nil {
			return cfg, fmt.Errorf("the URL of source %w", err)
		}
		cfg.MySQL = &server
	}
	if cfg.Files, err = ingest.OrderFiles(paths); err == nil && len(paths) > 0 && len(cfg.Files) == 0 {
		err = fmt.Errorf("there is no binlog in %s; folders inside it are not searched", strings.Join(paths, ", "))
	}
	return cfg, err
}

func (c *importCommand) checkFlags(paths []string) error {
	if err := topic.CheckName(c.name); err != nil {
		return fmt.Errorf("name %w", err)
	}
	switch {
	case len(paths) == 0 && c.query == "" && !c.keepServing:
		return errors.New("name the binlog files or their folder, as in: tidemark import /backup/binlogs")
	case c.name == "main" || slices.ContainsFunc(c.sources, func(s *sourceOptions) bool { return s.name == c.name }):
		return importer.LiveNameError{Name: c.name}
	case c.schemaAsOf != "start" && c.schemaAsOf != "end":
		return fmt.Errorf("schema-as-of is %q and must be start or end", c.schemaAsOf)
	case c.schemaAsOf == "end" && c.schema == "":
		return errors.New("schema-as-of describes a dump: give that with --schema FILE")
	case c.keepServing && c.clickhouse != "":
		return errors.New("serve keeps the embedded ClickHouse running, and the setting clickhouse names another: leave one of them out")
	case c.schema != "":
		if _, err := os.Stat(c.schema); err != nil {
			return fmt.Errorf("schema: %w", err)
		}
	}
	_, err := ingest.ParseFilter(c.source.include, c.source.exclude, c.source.shards, false)
	return err
}
