package render

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/windlass-cd/windlass/internal/resource"
	"github.com/windlass-cd/windlass/internal/source/tree"
)

const (
	// A render that takes longer than slowAfter gives up its worker's place to
	// the next, while fewer than slowPerWorker per worker have done so.
	slowAfter     = 2 * time.Second
	slowPerWorker = 2
	// An idle child holds tens of megabytes, and starts in tens of milliseconds.
	retireAfter = 20 * time.Second
)

var errClosed = errors.New("rendering has been shut down")

// Pool renders sources in child processes, which it starts when they are
// needed. It is safe for concurrent use.
type Pool struct {
	options Options
	outside *outside
	saved   *saved
	// quick and slow hold a token for each render of that kind.
	quick, slow chan struct{}
	closed      context.Context
	shut        context.CancelFunc
	renders     sync.WaitGroup

	mu   sync.Mutex
	idle []*child
}

// NewPool returns a pool. The program must call ServeIfChild when it starts.
func NewPool(o Options) *Pool {
	o.Workers = cmp.Or(max(o.Workers, 0), min(runtime.GOMAXPROCS(0), 4))
	o.Timeout = cmp.Or(o.Timeout, DefaultTimeout)
	o.MaxMemory = cmp.Or(o.MaxMemory, DefaultMaxMemory)
	o.MaxOutput = cmp.Or(o.MaxOutput, DefaultMaxOutput)
	o.RemoteInterval = cmp.Or(o.RemoteInterval, DefaultRemoteInterval)
	p := &Pool{
		options: o,
		outside: newOutside(o),
		saved:   newSaved(o),
		quick:   make(chan struct{}, o.Workers),
		slow:    make(chan struct{}, o.Workers*slowPerWorker),
	}
	p.closed, p.shut = context.WithCancel(context.Background())
	return p
}

// Render returns the objects of one source. Errors that may clear by themselves
// are marked with resource.Transient.
func (p *Pool) Render(ctx context.Context, t tree.Tree, req Request) (Result, error) {
	p.mu.Lock()
	if p.closed.Err() != nil {
		p.mu.Unlock()
		return Result{}, resource.Transient(errClosed)
	}
	p.renders.Add(1)
	p.mu.Unlock()
	defer p.renders.Done()

	if r, found := p.saved.find(ctx, p.outside, t, req); found {
		return r, nil
	}
	r, err := p.render(ctx, t, req)
	if err == nil {
		p.saved.keep(req, r)
	}
	return r, err
}

func (p *Pool) render(ctx context.Context, t tree.Tree, req Request) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(p.closed, func() { cancel(errClosed) })()

	leave, err := p.enter(ctx)
	if err != nil {
		return Result{}, resource.Transient(err)
	}
	defer leave()
	c, err := p.take()
	if err != nil {
		return Result{}, resource.Transient(err)
	}
	s := newSession(p.outside, t, req)
	out, err := c.run(ctx, p.options, s)
	if err == nil {
		p.keep(c)
	} else {
		c.stop()
	}
	return s.result(out, err)
}

// enter waits for a worker's place.
func (p *Pool) enter(ctx context.Context) (leave func(), err error) {
	select {
	case p.quick <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	done := make(chan struct{})
	var holder sync.WaitGroup
	holder.Go(func() {
		var slow chan struct{}
		for overdue := time.After(slowAfter); ; {
			select {
			case <-overdue:
				slow = p.slow
			case slow <- struct{}{}:
				<-p.quick
				<-done
				<-p.slow
				return
			case <-done:
				<-p.quick
				return
			}
		}
	})
	return func() { close(done); holder.Wait() }, nil
}

func (p *Pool) take() (*child, error) {
	p.mu.Lock()
	for len(p.idle) > 0 {
		c := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		c.retire.Stop()
		if c.alive() {
			p.mu.Unlock()
			return c, nil
		}
		c.stop()
	}
	p.mu.Unlock()
	return startChild(p.options.MaxMemory)
}

func (p *Pool) keep(c *child) {
	p.mu.Lock()
	defer p.mu.Unlock()
	// What a large render left behind must not count against the next one.
	if len(p.idle) >= p.options.Workers || c.resident() > p.options.MaxMemory/2 {
		c.stop()
		return
	}
	p.idle = append(p.idle, c)
	c.retire = time.AfterFunc(retireAfter, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.Index(p.idle, c); i >= 0 {
			p.idle = slices.Delete(p.idle, i, i+1)
			c.stop()
		}
	})
}

// Close ends the renders in flight and the children, and waits for them.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.shut()
	p.mu.Unlock()
	p.renders.Wait()

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.idle {
		c.retire.Stop()
		c.stop()
	}
	p.idle = nil
	p.saved.sweep()
	return p.outside.close()
}
