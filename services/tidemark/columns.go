package main

import (
	"cmp"
	"slices"

	"github.com/spf13/pflag"

	"github.com/tidemark-cdc/tidemark/services/internal/source/ingest"
	"github.com/tidemark-cdc/tidemark/services/internal/source/protect"
	"github.com/tidemark-cdc/tidemark/services/tidemark/settings"
)

// columnOptions are the column rules of one source, or those that all share.
type columnOptions struct {
	drop, mask, hash, lifted, gone settings.List
	// key is only ever shared, so that the hashes of all sources join.
	key, acceptKey string
}

var columnFlags = []string{"drop-column", "mask-column", "hash-column", "lift-rule", "column-gone", "accept-hash-key"}

func (c *columnOptions) addFlags(f *pflag.FlagSet) {
	f.Var(&c.drop, "drop-column", "`pattern` of columns to leave out, such as shop.users.password")
	f.Var(&c.mask, "mask-column", "`pattern` of columns to publish as "+protect.Mask)
	f.Var(&c.hash, "hash-column", "`pattern` of columns to publish as hashes, under the secret TIDEMARK_HASH_KEY")
	f.Var(&c.lifted, "lift-rule", "confirm that the column rule with this `pattern` was taken out on purpose")
	f.Var(&c.gone, "column-gone", "confirm that the protected `column` that a stop names was not renamed")
	f.StringVar(&c.acceptKey, "accept-hash-key", "", "confirm that the hash key with this `id` is to replace the earlier one")
}

// config adds a source's rules to the shared ones, as none may be lost.
func (c *columnOptions) config(shared *columnOptions) (cfg protect.Config, err error) {
	cfg = protect.Config{
		Drop: slices.Concat(shared.drop, c.drop), Mask: slices.Concat(shared.mask, c.mask), Hash: slices.Concat(shared.hash, c.hash),
		Lifted: slices.Concat(shared.lifted, c.lifted), Gone: slices.Concat(shared.gone, c.gone), AcceptKey: cmp.Or(c.acceptKey, shared.acceptKey),
	}
	if cfg.Key, err = protect.NewKey(shared.key); err != nil {
		return cfg, err
	}
	return cfg, cfg.Check()
}

// share tells each source of the others, in which a shared rule may have its columns.
func (c *columnOptions) share(sources []ingest.Config) {
	all := slices.Clone(sources)
	for i := range sources {
		sources[i].SharedRules, sources[i].Peers = slices.Concat(c.drop, c.mask, c.hash), slices.Delete(slices.Clone(all), i, i+1)
	}
}

// importColumns returns the shared rules. Files do not say which source wrote them,
// so the rules of every source's entry hold too, wherever they match.
func (o *options) importColumns() (protect.Config, error) {
	cfg, err := new(columnOptions).config(&o.source.columns)
	for _, s := range o.sources {
		own, ownErr := s.columns.config(&columnOptions{key: o.source.columns.key})
		cfg.Borrowed, err = append(cfg.Borrowed, own), cmp.Or(err, ownErr)
	}
	return cfg, cmp.Or(err, cfg.CheckKey())
}
