package render

// Children returns the number of child processes that wait for work.
func (p *Pool) Children() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.idle)
}
