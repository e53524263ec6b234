package ingest

import (
	"context"

	"github.com/tidemark-cdc/tidemark/services/internal/platform/mysql"
)

// Dial connects to the one of a source's servers that a stream would begin on.
func Dial(ctx context.Context, cfg mysql.Config) (*mysql.Server, error) { return choose(ctx, cfg, nil) }
