export interface Addon {
  name: string;
}
