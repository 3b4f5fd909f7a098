import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { ClusterPage } from './cluster.tsx';
import { ClustersPage } from './clusters.tsx';
import { FleetPage } from './fleet.tsx';
import { HistoryPage } from './history.tsx';
import { RecordPage } from './record.tsx';
import { Rights, signOut, useLive } from './server.ts';
import { linkTo } from './words.ts';

const THEMES = ['auto', 'light', 'dark'];

function ThemeChoice() {
  const [theme, setTheme] = useState(localStorage.getItem('theme') ?? 'auto');
  useEffect(() => {
    document.documentElement.dataset.theme = theme;
    localStorage.setItem('theme', theme);
  }, [theme]);
  return (
    <select aria-label="Theme" value={theme} onChange={(event) => setTheme(event.currentTarget.value)}>
      {THEMES.map((name) => (
        <option value={name}>Theme: {name}</option>
      ))}
    </select>
  );
}

function Page({ section, cluster, id }: Partial<Record<'section' | 'cluster' | 'id', string>>) {
  if (section === 'fleets' && cluster) return <FleetPage name={cluster} />;
  if (section !== 'history') return cluster ? <ClusterPage name={cluster} /> : <ClustersPage />;
  return cluster && id ? <RecordPage cluster={cluster} id={id} /> : <HistoryPage cluster={cluster} />;
}

function App() {
  const [visit, setVisit] = useState(0);
  useEffect(() => addEventListener('hashchange', () => setVisit((count) => count + 1)), []);
  const { value: me } = useLive('me');
  const [first] = me?.fleets ?? [];
  const hash = location.hash || (first === undefined ? '' : linkTo('fleets', first));
  // Names and ids hold no character that a link would escape.
  const [, section, cluster, id] = hash.replace(/\?.*/, '').split('/');
  return (
    <>
      <header class="top">
        <span class="brand">
          <img src={`${location.origin}/icon.svg`} alt="" />
          Slipway
        </span>
        <nav aria-label="Sections">
          {me?.fleets.map((name) => (
            <a href={linkTo('fleets', name)} aria-current={section === 'fleets' && cluster === name && 'page'}>
              Fleet {name}
            </a>
          ))}
          <a href="#/clusters" aria-current={section !== 'history' && section !== 'fleets' && 'page'}>
            Clusters
          </a>
          <a href="#/history" aria-current={section === 'history' && 'page'}>
            History
          </a>
        </nav>
        {me?.signsOut && (
          <span class="faint">
            {me.name}, {me.maySteer ? 'operator' : 'viewer'}{' '}
            <button onClick={() => void signOut().finally(() => location.assign('/signed-out'))}>Sign out</button>
          </span>
        )}
        <ThemeChoice />
      </header>
      <main key={visit}>
        <Rights.Provider value={me ?? { maySteer: false, mayStart: false }}>
          <Page section={section} cluster={cluster} id={id} />
        </Rights.Provider>
      </main>
    </>
  );
}

render(<App />, document.body);
