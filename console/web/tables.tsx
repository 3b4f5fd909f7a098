// The frames of the page's tables.
import type { ComponentChildren } from 'preact';
import type { Row } from './layout.ts';
import { whoOf } from './words.ts';

export function List({ columns, children }: { columns: string[]; children: ComponentChildren }) {
  return (
    <div class="scroll">
      <table class="list">
        <thead>
          <tr>
            {columns.map((name) => (
              <th scope="col">{name}</th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

export interface RowsProps {
  rows: Row[];
  onPick: (row: Row) => void;
}

interface HostTableProps extends RowsProps {
  class: string;
  label: string;
  /** The headings after the host's. */
  head: ComponentChildren;
  cellsOf: (row: Row) => ComponentChildren;
}

/** A row for each host, headed by the button that opens its steps. */
export function HostTable({ class: look, label, head, rows, cellsOf, onPick }: HostTableProps) {
  return (
    <table class={look} aria-label={label}>
      <thead>
        <tr>
          <th scope="col">Host</th>
          {head}
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => (
          <tr key={row.host ?? ''} class={row.state}>
            <th scope="row">
              <button class="link" onClick={() => onPick(row)}>
                {whoOf(row)}
              </button>
              {row.name && <small>{row.host}</small>}
            </th>
            {cellsOf(row)}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
