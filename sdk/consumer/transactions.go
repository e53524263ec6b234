package consumer

import (
	"context"
	"errors"
	"fmt"
	"sync"
)

// RunTransactions gives whole transactions to plugins, each source's in order, until ctx
// ends or something fails. When ctx ends it rolls back any open transaction, and returns nil.
//
// Each call goes to the plugins in the order given, but Rollback and Close in the reverse.
// Each plugin gets only what follows its own position: the one that it stored if it is a
// Resumer, and otherwise the group's. A group's members share out the sources.
//
// Changes that have expired or cannot be read end it with ErrExpired or an *UnreadableError,
// and a transaction that lacks its end with ErrTorn.
func RunTransactions(ctx context.Context, cfg Config, plugins ...Plugin) error {
	if len(plugins) == 0 {
		return errors.New("RunTransactions needs a plugin")
	}
	s, err := newSession(cfg)
	if err != nil {
		return err
	}
	defer s.client.Close()
	f, err := s.newFetcher()
	if err != nil {
		return err
	}
	defer f.link.Close()
	r := &transactionReader{
		session: s, plugins: plugins, turn: make(chan struct{}, 1), sources: map[string]*source{},
		merger: &merger{fetcher: f, decoder: s.newDecoder(), budget: s.cfg.BatchBytes, cursors: map[cursorKey]*cursor{}},
	}
	return newChain(plugins).within(ctx, func() error { return r.run(ctx) })
}

type transactionReader struct {
	*session
	plugins []Plugin
	// turn is held to use the plugins or the merger. Sources get it in the order that they ask.
	turn   chan struct{}
	merger *merger
	stop   context.CancelFunc

	mu      sync.Mutex
	sources map[string]*source
	failure error
}

func (r *transactionReader) inTurn(ctx context.Context, work func() error) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case r.turn <- struct{}{}:
	}
	defer func() { <-r.turn }()
	return work()
}

func (r *transactionReader) run(ctx context.Context) error {
	ctx, r.stop = context.WithCancel(ctx)
	defer r.stop()
	var tasks sync.WaitGroup
	task := func(work func() error) {
		tasks.Go(func() {
			if err := work(); ctx.Err() == nil {
				r.fail(err)
			}
		})
	}
	task(func() error {
		return r.discover(ctx, func(name string, _ bool) {
			if r.cfg.Group == "" {
				r.start(ctx, name)
			}
		})
	})
	if r.cfg.Group != "" {
		task(func() error { return r.takePart(ctx) })
	}
	tasks.Wait()
	r.halt(every)
	return r.failure
}

func (r *transactionReader) fail(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.failure == nil {
		r.failure = err
	}
	r.stop()
}

func (r *transactionReader) start(ctx context.Context, name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.sources[name] != nil || ctx.Err() != nil {
		return
	}
	s := &source{name: name, reader: r, done: make(chan struct{})}
	ctx, s.stop = context.WithCancel(ctx)
	r.sources[name] = s
	go func() {
		defer close(s.done)
		if err := s.run(ctx); err != nil {
			r.fail(fmt.Errorf("source %s: %w", name, err))
		}
	}()
}

func (r *transactionReader) running(chosen func(source string) bool) (sources []*source) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for name, s := range r.sources {
		if chosen(name) {
			sources = append(sources, s)
		}
	}
	return sources
}

// halt stops some sources, and waits for their rollbacks.
func (r *transactionReader) halt(chosen func(source string) bool) []*source {
	halted := r.running(chosen)
	for _, s := range halted {
		s.stop()
	}
	for _, s := range halted {
		<-s.done
		r.mu.Lock()
		delete(r.sources, s.name)
		r.mu.Unlock()
	}
	return halted
}

func every(string) bool { return true }
