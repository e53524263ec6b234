package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/tidemark-cdc/tidemark/sdk/change"
)

// link is a plugin, and where it stands in one source.
type link struct {
	Plugin
	number    int
	snapshots SnapshotPlugin
	// at is the position up to which it needs nothing more.
	at    change.ID
	begun bool
}

// chain calls the plugins in their order, and undoes in the reverse.
type chain struct {
	links []link
	tx    Transaction
	open  bool
}

func newChain(plugins []Plugin) *chain {
	ch := new(chain)
	for i, p := range plugins {
		snapshots, _ := p.(SnapshotPlugin)
		ch.links = append(ch.links, link{Plugin: p, number: i + 1, snapshots: snapshots})
	}
	return ch
}

func (l *link) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("plugin %d (%T), %s: %w", l.number, l.Plugin, doing, err)
}

// within runs work between the plugins' Init and Close.
func (ch *chain) within(ctx context.Context, work func() error) (err error) {
	ready := 0
	for ; ready < len(ch.links); ready++ {
		if err = ch.links[ready].failed("in Init", ch.links[ready].Init(ctx)); err != nil {
			break
		}
	}
	if err == nil {
		err = work()
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	for _, l := range slices.Backward(ch.links[:ready]) {
		err = errors.Join(err, l.failed("in Close", l.Close(closing)))
	}
	return err
}

// give passes a change of the open transaction to each plugin that lacks it.
func (ch *chain) give(ctx context.Context, c *change.Change) error {
	ch.tx.Position.GSN = c.GSN
	for i := range ch.links {
		l := &ch.links[i]
		if !l.begun {
			if !earlier(l.at, c.ID) {
				continue
			}
			if err := l.Begin(ctx, &ch.tx); err != nil {
				return l.failed("in Begin at "+ch.tx.Position.String(), err)
			}
			l.begun = true
		}
		if err := l.give(ctx, c); err != nil {
			return l.failed(fmt.Sprintf("at %s, %s of %s", c.ID, c.Op, c.Table.Name), err)
		}
	}
	return nil
}

func (l *link) give(ctx context.Context, c *change.Change) error {
	switch {
	case c.Op == change.Update:
		return l.Update(ctx, c, Before(c), After(c))
	case c.Op == change.Delete:
		return l.Delete(ctx, c, Before(c))
	case c.Op.IsNotice():
		return l.Notice(ctx, c)
	case c.Op == change.Snapshot && l.snapshots != nil:
		return l.snapshots.Snapshot(ctx, c, After(c))
	default:
		return l.Insert(ctx, c, After(c))
	}
}

func (ch *chain) commit(ctx context.Context) error {
	for i := range ch.links {
		if l := &ch.links[i]; l.begun {
			if err := l.Commit(ctx, &ch.tx); err != nil {
				return l.failed("in Commit at "+ch.tx.Position.String(), err)
			}
			l.begun, l.at = false, ch.tx.Position
		}
	}
	ch.open = false
	return nil
}

func (ch *chain) rollback(ctx context.Context) (err error) {
	for i := range slices.Backward(ch.links) {
		if l := &ch.links[i]; l.begun {
			l.begun, err = false, errors.Join(err, l.failed("in Rollback", l.Rollback(ctx, &ch.tx)))
		}
	}
	ch.open = false
	return err
}

// watermark leaves out a plugin that is further on, so that its position never goes back.
func (ch *chain) watermark(ctx context.Context, w Watermark) error {
	for i := range ch.links {
		if l := &ch.links[i]; !earlier(w.Position, l.at) {
			if err := l.Watermark(ctx, w); err != nil {
				return l.failed("in Watermark", err)
			}
			l.at = w.Position
		}
	}
	return nil
}
