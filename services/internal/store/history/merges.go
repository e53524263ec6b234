package history

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// DeferMerges stops history's merges until resume is called, something must be
// deleted, or a time has passed. If the process dies they stay stopped, so this
// is only for a server that ends with it.
func (s *Store) DeferMerges(ctx context.Context, longest time.Duration) (resume func(), err error) {
	if err := s.conn.Exec(ctx, "SYSTEM STOP MERGES "+s.table("history_rows")); err != nil {
		return nil, fmt.Errorf("defer the merges of %s.history_rows: %w", s.cfg.Database, err)
	}
	s.resumeMerges = sync.OnceFunc(func() {
		_ = s.conn.Exec(ctx, "SYSTEM START MERGES "+s.table("history_rows")) // if this fails, so does the next insert
	})
	timer := time.AfterFunc(longest, s.resumeMerges)
	return func() {
		timer.Stop()
		s.resumeMerges()
	}, nil
}
