/** Picks what lies between the two marks out of a stream of chunks. */
export class Bracketed {
  state: 'before' | 'inside' | 'after' = 'before';
  private held = Buffer.alloc(0);
  private readonly mark: string;
  private readonly eager: boolean;

  constructor(mark: string, eager: boolean) {
    this.mark = mark;
    this.eager = eager;
  }

  take(chunk: Buffer): Buffer {
    if (this.state === 'after') return Buffer.alloc(0);
    let bytes = Buffer.concat([this.held, chunk]);
    if (this.state === 'before') {
      const start = bytes.indexOf(`${this.mark}<`);
      this.held = bytes.subarray(-this.mark.length);
      if (start < 0) return Buffer.alloc(0);
      this.state = 'inside';
      bytes = bytes.subarray(start + this.mark.length + 1);
    }
    const end = bytes.indexOf(`${this.mark}>`);
    if (end >= 0) this.state = 'after';
    const certain = end >= 0 ? end : Math.max(0, bytes.length - (this.eager ? 0 : this.mark.length));
    this.held = bytes.subarray(certain);
    return bytes.subarray(0, certain);
  }
}
